#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <variant>
#include <vector>

#include "engine/buffer_pool.h"
#include "fields/field.h"
#include "gpu/batch_commands.h"

namespace turboloader {

// An Object is a value that belongs to the host language.
using Object = std::shared_ptr<void>;

// A Cell is one sample's value.
using Cell = std::variant<Array, Object>;

// OutputValues holds a field's values for a batch. They are one array with the samples along its
// first axis, or one cell for each sample, or what the GPU needs to make that array.
using OutputValues = std::variant<Array, std::vector<Cell>, gpu::BatchUploads>;

struct OutputSpec {
  std::shared_ptr<const Field> field;
  uint64_t rng_id = 0;               // Outputs with the same id share their random draws.
  std::shared_ptr<BufferPool> pool;  // Without a pool, the samples are not stacked.
  // Runs on the worker, after the field: the part of a pipeline that is not native.
  std::function<Object(Array, Key)> callback;
  std::optional<Array> pad;  // This number pads short samples to the batch's longest.
  bool is_aligned = false;   // Aligned outputs hold images or masks that must have the same size.
  std::shared_ptr<gpu::StagingBuffers> staging_buffers = nullptr;  // If the GPU is to make it.
  std::shared_ptr<BufferPool> sample_pool = nullptr;    // It is for samples that are not stacked.
  std::optional<ArraySpec> gather_spec = std::nullopt;  // The engine sets it; see `Output::gather`.
};

// Returns the spec of an output's samples, if several of them can be loaded at once.
std::optional<ArraySpec> find_gather_spec(const OutputSpec& output, uint64_t max_bytes);

// Collects one field of one batch, from many threads.
//
// The first sample to arrive sets the shape of the batch's array, and all that agree with it are
// written straight into their rows. So no shape need be known ahead, and nothing is collated.
//
// Workers start a batch just before the user takes the previous one and lets go of the one before.
// Growing the pool for that instant would cost a whole batch of memory for good. So while no buffer
// is idle, up to half the rows of a large batch wait in memory of their own, and are copied in at
// the end.
class Output {
 public:
  Output(const OutputSpec& spec, size_t rows);

  // Different rows may be loaded at the same time; a row may be loaded again.
  void load(size_t row, uint64_t index, Key sample_key, Workspace& workspace);

  // Loads several rows at once, from `first_row` on. For small values that costs a fraction of
  // loading each. Call it only if `can_gather`.
  void gather(size_t first_row, SampleList samples, Workspace& workspace);
  bool can_gather() const { return can_gather_; }

  // Keeps the given rows, in ascending order, and closes the gaps. Call it after all loads.
  OutputValues finish(const std::vector<size_t>& rows, uint64_t max_bytes);

 private:
  uint8_t* place(size_t row, const ArraySpec& spec);
  void move_into_block(size_t row);
  std::optional<Array> padded(const std::vector<Cell>& cells, const Array& pad,
                              uint64_t max_bytes) const;

  const OutputSpec& spec_;
  const size_t rows_;
  const bool can_gather_;  // Then every row is in the block, and there are no cells.
  std::mutex mutex_;
  Array block_;  // The spec is one row's. It is fixed, and needs no lock, once `has_block_`.
  std::atomic<bool> has_block_{false};
  // Until this is set, `cells_`, which is cold, need not be read.
  std::atomic<bool> has_cells_{false};
  size_t waiting_rows_ = 0;
  std::vector<std::optional<Cell>> cells_;  // A cell is empty if its row is in the block.
  // An output that the GPU makes uses this, and neither the block nor the cells.
  std::optional<gpu::BatchCommands> gpu_commands_;
};

}  // namespace turboloader
