#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "gpu/sample_commands.h"

namespace turboloader::gpu {

struct Launch {
  const Kernel* kernel;
  uint32_t blocks;
  uint32_t list;  // This is an offset in the staging buffer.
};

// See "the way through the GPU" in operations.h.
struct Upload {
  std::shared_ptr<uint8_t> staging;
  size_t bytes = 0;  // So many bytes are in use.
  size_t scratch_bytes = 0;
  std::vector<Launch> launches;
};

// BatchUploads is all that the GPU needs to make one field of one batch.
struct BatchUploads {
  ArraySpec spec;  // The samples are along its first axis.
  std::vector<Upload> uploads;

  // If the samples differ, this has the offset and the spec of each, and `spec` is of plain bytes.
  std::vector<std::pair<size_t, ArraySpec>> unequal;
};

// StagingBuffers supplies the pinned memory of one field, batch after batch.
struct StagingBuffers {
  std::function<std::shared_ptr<uint8_t>(size_t bytes)> acquire;
  // This is the mean for a row of the latest batch. It starts above what a crop of most photos
  // takes.
  std::atomic<size_t> sample_bytes{size_t{100} << 10};
};

// BatchCommands gathers the sample commands of one field of one batch into uploads, from many
// threads.
class BatchCommands {
 public:
  // An upload exceeds these only if one sample does. They bound the GPU's memory.
  static constexpr size_t kMaxStagingBytes = size_t{64} << 20;
  static constexpr size_t kMaxScratchBytes = size_t{256} << 20;

  // This takes its first staging buffer at once. Later, all workers would wait while one asked
  // Python for it.
  BatchCommands(size_t rows, StagingBuffers& staging_buffers);

  // Different rows may be added at the same time; a row may be added again. If `frames` is not 0,
  // the row is a series of so many images, which are added in order.
  void add(size_t row, const SampleCommands& commands, uint64_t number = 0, uint64_t frames = 0);

  // Keeps the given rows, in ascending order. Call it after all rows are added.
  BatchUploads finish(const std::vector<size_t>& rows);

 private:
  struct StagedSample {
    size_t upload = 0;
    size_t offset = 0;  // This is an offset in the staging buffer.
    size_t source = 0;
    std::array<size_t, 2> scratch_bytes{};
    size_t in_scratch = 0;
    size_t in_batch = 0;
    std::vector<SampleCommands::KernelStep> steps;
    size_t launched = 0;

    Address address_of(uint32_t image) const;
  };
  struct Row {
    ArraySpec spec;
    std::vector<StagedSample> frames;
  };

  void begin_upload(size_t least_bytes);
  uint8_t* reserve(const SampleCommands& commands, StagedSample& sample, size_t frames);
  static void schedule_in_turns(const std::vector<StagedSample*>& samples, Upload& upload);
  static void schedule(std::vector<StagedSample*> samples, Upload& upload);

  std::vector<Row> rows_;
  StagingBuffers& staging_buffers_;
  std::mutex mutex_;  // Guards what follows.
  std::vector<Upload> uploads_;
  size_t free_bytes_ = 0;  // The last buffer has so many left, beyond what its launches will take.
  size_t frames_ = 1;      // The latest row has so many.
  size_t added_ = 0;
  size_t bytes_ = 0;  // The added samples took so many bytes.
};

}  // namespace turboloader::gpu
