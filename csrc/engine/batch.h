#pragma once

#include <algorithm>
#include <atomic>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/output.h"

namespace turboloader {

enum class OnError : uint8_t { kRaise, kSkip, kReplace };

// A BatchPlan says how every batch of an epoch is made.
struct BatchPlan {
  std::vector<OutputSpec> outputs;
  uint64_t dataset_size = 0;
  Key key;  // This is the epoch's key. A sample's key adds its position and index.
  OnError on_error = OnError::kRaise;
  ReadOptions read_options;
  // If the dataset is a mixture, its sources end at these indices. A replacement keeps to its own.
  std::vector<uint64_t> source_ends{};
};

// BatchIndices says which samples one batch holds, and where each stands in the epoch.
struct BatchIndices {
  std::vector<uint64_t> indices;
  std::vector<uint64_t> positions;
};

struct Fault {
  uint64_t index = 0;
  size_t output = 0;
  std::string cause;
};

struct BatchResult {
  std::vector<uint64_t> indices;  // Skipped samples are left out, and replacements are in.
  std::vector<uint64_t> keys;
  std::vector<OutputValues> outputs;
  std::vector<Fault> faults;  // Skipped or replaced.
  Costs costs;

  // If either is set there is no batch. It is the first failure by row, not by time.
  std::optional<Fault> fatal_fault;
  std::exception_ptr exception;

  // The time of its reads, over what reads from the page cache should take at most.
  double read_slowness() const {
    const auto samples = static_cast<double>(std::max<size_t>(indices.size(), 1));
    return costs.seconds[kRead] / (30e-6 * samples + 1e-9 * static_cast<double>(costs.bytes_read));
  }
};

// Returns the samples to try, in order, in place of the bad sample that has this key.
std::vector<uint64_t> replacements(uint64_t dataset_size, Key sample_key);

// A Batch is one batch while it is being loaded. Its rows are split into runs, which workers claim
// one at a time.
class Batch {
 public:
  static constexpr size_t kMaxRuns = 256;

  // `batch_indices` is not empty, and `plan` outlives the batch. `run_length` may be raised.
  Batch(const BatchPlan& plan, BatchIndices batch_indices, size_t run_length);

  size_t runs() const { return (rows_.size() + run_length_ - 1) / run_length_; }

  // Loads the next run; call it runs() times, from any threads. True if that finished the batch.
  // A caller that gets false must not touch the batch again.
  bool work(Workspace& workspace, const std::atomic<bool>& cancelled);

  BatchResult take_result() { return std::move(result_); }

 private:
  struct Row {
    std::optional<Fault> fault;
    std::exception_ptr exception;
    std::optional<uint64_t> loaded;  // The sample that it holds.
  };

  Key sample_key(size_t row, uint64_t index) const;
  // In these three, `gathered` says that the outputs which can gather have done so.
  std::optional<Fault> load(size_t row, uint64_t index, bool gathered, Workspace& workspace);
  void fill(size_t row, bool gathered, Workspace& workspace, const std::atomic<bool>& cancelled);
  void prefetch(SampleList samples, bool gathered, Workspace& workspace) const;
  // Returns false if anything failed. The rows are then loaded singly, which finds the first fault.
  bool gather(size_t first_row, SampleList samples, Workspace& workspace);
  // Stops at a row that fails the batch, and returns it.
  std::optional<size_t> fill_run(size_t begin, size_t end, Workspace& workspace,
                                 const std::atomic<bool>& cancelled);
  void finish();

  const BatchPlan& plan_;
  const BatchIndices batch_indices_;
  std::vector<Row> rows_;
  std::deque<Output> outputs_;
  // These number the outputs: all, and those that cannot gather.
  std::vector<size_t> all_outputs_;
  std::vector<size_t> single_outputs_;
  size_t run_length_;
  std::atomic<size_t> next_run_{0};
  std::atomic<size_t> first_failure_{SIZE_MAX};  // Rows past it need no loading.
  std::mutex mutex_;                             // Guards what follows.
  size_t finished_runs_ = 0;
  BatchResult result_;
};

}  // namespace turboloader
