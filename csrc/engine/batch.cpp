#include "engine/batch.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/permutation.h"

namespace turboloader {
namespace {

// A longer run is of samples so small that reading the clock would slow them down.
constexpr size_t kTimedRows = 8;

}  // namespace

std::vector<uint64_t> replacements(uint64_t dataset_size, Key sample_key) {
  constexpr uint64_t kMaxReplacements = 1000;
  std::vector<uint64_t> indices(std::min(dataset_size, kMaxReplacements));
  std::iota(indices.begin(), indices.end(), uint64_t{0});
  Permutation(dataset_size, sample_key.with("replace")).apply(indices.data(), indices.size());
  return indices;
}

Batch::Batch(const BatchPlan& plan, BatchIndices batch_indices, size_t run_length)
    : plan_(plan),
      batch_indices_(std::move(batch_indices)),
      rows_(batch_indices_.indices.size()),
      run_length_(std::max(run_length, (rows_.size() + kMaxRuns - 1) / kMaxRuns)) {
  for (const OutputSpec& spec : plan.outputs) {
    const size_t number = all_outputs_.emplace_back(outputs_.size());
    if (!outputs_.emplace_back(spec, rows_.size()).can_gather()) single_outputs_.push_back(number);
  }
}

Key Batch::sample_key(size_t row, uint64_t index) const {
  return plan_.key.with(batch_indices_.positions[row]).with(index);
}

std::optional<Fault> Batch::load(size_t row, uint64_t index, bool gathered, Workspace& workspace) {
  constexpr uint64_t kMaxMosaicAttempts = 1000;
  const Key key = sample_key(row, index);
  workspace.sample_key = key;
  size_t current = 0;
  for (workspace.mosaic_attempt = 0;; ++workspace.mosaic_attempt) {
    workspace.begin_sample();
    workspace.image_sizes.clear();
    try {
      for (const size_t output : gathered ? single_outputs_ : all_outputs_) {
        outputs_[current = output].load(row, index, key, workspace);
        if (plan_.outputs[output].is_aligned) workspace.align(0);
      }
      workspace.count_sample();
      rows_[row].loaded = index;
      return std::nullopt;
    } catch (const BadPartner& error) {
      // A good sample is not lost to a bad partner, which is reported when its own turn comes.
      if (plan_.on_error == OnError::kRaise) return Fault{error.index, current, error.what()};
      if (workspace.mosaic_attempt == kMaxMosaicAttempts) {
        return Fault{index, current, "no three good samples were found for its mosaic"};
      }
    } catch (const DataError& error) {
      workspace.charge(kDecode);
      return Fault{index, current, error.what()};
    }
  }
}

void Batch::fill(size_t row, bool gathered, Workspace& workspace,
                 const std::atomic<bool>& cancelled) {
  const uint64_t index = batch_indices_.indices[row];
  std::optional<Fault>& fault = rows_[row].fault;
  fault = load(row, index, gathered, workspace);
  if (!fault || plan_.on_error != OnError::kReplace) return;

  // A bad candidate is passed over in silence: it is reported when its own turn comes.
  const std::vector<uint64_t>& ends = plan_.source_ends;
  const auto own = std::upper_bound(ends.begin(), ends.end(), index);
  const uint64_t first = own == ends.begin() ? 0 : own[-1];
  const uint64_t end = own == ends.end() ? plan_.dataset_size : *own;
  std::vector<uint64_t> candidates = replacements(end - first, sample_key(row, index));
  for (uint64_t& candidate : candidates) candidate += first;
  const uint64_t tries = candidates.size();
  for (uint64_t i = 0; i < tries && !cancelled; ++i) {
    if (candidates[i] != index && !load(row, candidates[i], false, workspace)) return;
  }
  fault->cause += "; and no good replacement was found among " + std::to_string(tries) + " samples";
}

void Batch::prefetch(SampleList samples, bool gathered, Workspace& workspace) const {
  workspace.record.owner = nullptr;
  workspace.small_reads.clear();
  for (const uint64_t index : samples) {
    for (const size_t output : gathered ? single_outputs_ : all_outputs_) {
      plan_.outputs[output].field->prefetch(index, workspace);
    }
  }
  workspace.small_reads.fetch(workspace.files, workspace);
  workspace.charge(kRead);
}

bool Batch::gather(size_t first_row, SampleList samples, Workspace& workspace) try {
  for (Output& output : outputs_) {
    if (output.can_gather()) output.gather(first_row, samples, workspace);
  }
  workspace.charge(kDecode);
  return true;
} catch (...) {
  return false;
}

std::optional<size_t> Batch::fill_run(size_t begin, size_t end, Workspace& workspace,
                                      const std::atomic<bool>& cancelled) {
  static_assert(SampleList::kMaxCount <= SmallReads::kMaxCount);
  std::optional<size_t> failure;
  const auto is_wanted = [&](size_t row) { return row < first_failure_ && !failure && !cancelled; };
  for (size_t first = begin; first < end && is_wanted(first); first += SampleList::kMaxCount) {
    const size_t last = std::min(first + SampleList::kMaxCount, end);
    const SampleList samples{&batch_indices_.indices[first], last - first};
    workspace.is_in_order = samples.end()[-1] - samples.indices[0] == samples.count - 1;
    const bool gathered = samples.count > 1 && gather(first, samples, workspace);
    for (size_t row = first; row < last && is_wanted(row); ++row) {
      try {
        if (row == first && samples.count > 1) prefetch(samples, gathered, workspace);
        if (row == first) workspace.start_sampling();
        if (row == first + kTimedRows) workspace.pause();
        fill(row, gathered, workspace, cancelled);
      } catch (...) {
        rows_[row].exception = std::current_exception();
      }
      if (rows_[row].exception || (!rows_[row].loaded && plan_.on_error != OnError::kSkip)) {
        failure = row;
      }
    }
    workspace.resume();
  }
  return failure;
}

bool Batch::work(Workspace& workspace, const std::atomic<bool>& cancelled) {
  workspace.costs = {};
  workspace.mark = Workspace::Clock::now();
  const size_t begin = next_run_++ * run_length_;
  const size_t end = std::min(begin + run_length_, rows_.size());
  const std::optional<size_t> failure = fill_run(begin, end, workspace, cancelled);

  {
    const std::scoped_lock lock(mutex_);
    if (failure) first_failure_ = std::min(first_failure_.load(), *failure);
    result_.costs += workspace.costs;
    if (++finished_runs_ < runs() || cancelled) return false;
  }
  try {
    finish();
  } catch (...) {
    result_.exception = std::current_exception();
  }
  return true;
}

void Batch::finish() {
  if (first_failure_ != SIZE_MAX) {
    result_.exception = rows_[first_failure_].exception;
    result_.fatal_fault = rows_[first_failure_].fault;
    return;
  }
  std::vector<size_t> kept;
  kept.reserve(rows_.size());
  result_.indices.reserve(rows_.size());
  result_.keys.reserve(rows_.size());
  for (size_t row = 0; row < rows_.size(); ++row) {
    if (auto& fault = rows_[row].fault) result_.faults.push_back(std::move(*fault));
    const std::optional<uint64_t> index = rows_[row].loaded;
    if (!index) continue;
    kept.push_back(row);
    result_.indices.push_back(*index);
    result_.keys.push_back(sample_key(row, *index).value);
  }
  for (Output& output : outputs_)
    result_.outputs.push_back(output.finish(kept, plan_.read_options.max_stored_bytes()));
}

}  // namespace turboloader
