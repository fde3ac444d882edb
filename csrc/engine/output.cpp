#include "engine/output.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/strided_copy.h"
#include "codecs/numbers.h"

namespace turboloader {
namespace {

constexpr uint64_t kLargeBatch = uint64_t{8} << 20;
constexpr uint64_t kLargeSample = uint64_t{64} << 10;

size_t next_power_of_two(uint64_t least) { return size_t{1} << (64 - __builtin_clzll(least - 1)); }

}  // namespace

std::optional<ArraySpec> find_gather_spec(const OutputSpec& output, uint64_t max_bytes) {
  const ColumnReader* reader = output.field->plain_reader();
  if (reader == nullptr || !output.pool || output.callback) return std::nullopt;
  std::optional<ArraySpec> spec = reader->gather_spec();
  const bool stacks = spec && spec->dtype != DType::kBytes && spec->bytes() <= max_bytes;
  return stacks ? spec : std::nullopt;
}

Output::Output(const OutputSpec& spec, size_t rows)
    : spec_(spec),
      rows_(rows),
      can_gather_(spec.gather_spec && spec.gather_spec->bytes() < kLargeBatch / rows),
      cells_(can_gather_ ? 0 : rows) {
  if (spec.staging_buffers) gpu_commands_.emplace(rows, *spec.staging_buffers);
}

void Output::gather(size_t first_row, SampleList samples, Workspace& workspace) {
  const ArraySpec& spec = spec_.gather_spec.value();  // NOLINT: the caller has seen to it
  spec_.field->plain_reader()->gather(samples, static_cast<size_t>(spec.bytes()),
                                      place(first_row, spec), workspace);
}

void Output::load(size_t row, uint64_t index, Key sample_key, Workspace& workspace) {
  const Key key = sample_key.with(spec_.rng_id);
  if (gpu_commands_) {
    spec_.field->pack(
        index, key, workspace,
        [this, row](const gpu::SampleCommands& commands, uint64_t number, uint64_t frames) {
          gpu_commands_->add(row, commands, number, frames);
        });
    workspace.charge(kTransform);
  } else if (spec_.callback) {
    has_cells_ = true;
    cells_[row] = spec_.callback(spec_.field->load_alone(index, key, workspace), key);
    workspace.charge(kCallback);
  } else {
    spec_.field->load(index, key, workspace,
                      [this, row](const ArraySpec& spec) { return place(row, spec); });
  }
}

uint8_t* Output::place(size_t row, const ArraySpec& spec) {
  const uint64_t bytes = spec.bytes();
  const bool stacks = spec_.pool && spec.dtype != DType::kBytes;
  if (stacks && !has_block_ && bytes <= PTRDIFF_MAX / rows_) {
    const std::scoped_lock lock(mutex_);
    if (!has_block_) {
      const auto total = static_cast<size_t>(bytes * rows_);
      const bool may_grow = total < kLargeBatch || waiting_rows_++ >= rows_ / 2;
      block_ = {spec, spec_.pool->acquire(total, may_grow)};
      has_block_ = block_.data != nullptr;
    }
  }
  if (has_block_ && spec == block_.spec) {
    if (has_cells_) cells_[row].reset();
    return block_.data.get() + row * bytes;
  }
  // Samples differ in size, so a buffer has room for most others of about its own.
  const bool is_pooled = spec_.sample_pool && bytes >= kLargeSample && bytes <= PTRDIFF_MAX / 2;
  const Array apart = is_pooled
                          ? Array{spec, spec_.sample_pool->acquire(next_power_of_two(bytes), true)}
                          : Array::allocate(spec);
  has_cells_ = true;
  cells_[row] = apart;
  return apart.data.get();
}

void Output::move_into_block(size_t row) {
  std::optional<Cell>& cell = cells_[row];
  const Array* apart = cell ? std::get_if<Array>(&*cell) : nullptr;
  if (apart == nullptr || !block_.data || !(apart->spec == block_.spec)) return;
  const auto bytes = static_cast<size_t>(block_.spec.bytes());
  std::memcpy(block_.data.get() + row * bytes, apart->data.get(), bytes);
  cell.reset();
}

OutputValues Output::finish(const std::vector<size_t>& rows, uint64_t max_bytes) {
  if (gpu_commands_) return gpu_commands_->finish(rows);
  if (has_cells_) {
    for (const size_t row : rows) move_into_block(row);
  }
  const auto bytes = static_cast<size_t>(block_.spec.bytes());
  const auto is_apart = [&](size_t row) { return has_cells_ && cells_[row]; };
  if (!rows.empty() && std::none_of(rows.begin(), rows.end(), is_apart)) {
    uint8_t* data = block_.data.get();
    for (size_t i = 0; i < rows.size() && rows.size() < rows_; ++i) {
      if (rows[i] != i) std::memcpy(data + i * bytes, data + rows[i] * bytes, bytes);
    }
    block_.spec.shape.insert(block_.spec.shape.begin(), rows.size());
    return std::move(block_);
  }

  std::vector<Cell> cells;
  for (const size_t row : rows) {
    if (std::optional<Cell>& cell = cells_[row]) {
      cells.push_back(std::move(*cell));
    } else {
      cells.emplace_back(Array{block_.spec, {block_.data, block_.data.get() + row * bytes}});
    }
  }
  if (spec_.pad && spec_.pool && !cells.empty()) {
    if (std::optional<Array> batch = padded(cells, *spec_.pad, max_bytes)) return std::move(*batch);
  }
  return cells;
}

// Nothing if the samples differ in more than their extents.
std::optional<Array> Output::padded(const std::vector<Cell>& cells, const Array& pad,
                                    uint64_t max_bytes) const {
  const auto* first = std::get_if<Array>(cells.data());
  if (first == nullptr || first->spec.dtype == DType::kBytes) return std::nullopt;
  ArraySpec longest = first->spec;
  Shape& shape = longest.shape;
  for (const Cell& cell : cells) {
    const ArraySpec& spec = std::get<Array>(cell).spec;
    if (spec.dtype != longest.dtype || spec.shape.size() != shape.size()) return std::nullopt;
    std::transform(shape.begin(), shape.end(), spec.shape.begin(), shape.begin(),
                   [](uint64_t a, uint64_t b) { return std::max(a, b); });
  }
  const size_t item = size_of(longest.dtype);
  const Shape strides = c_strides(shape, item);
  const uint64_t row_bytes = checked_size("padded sample", longest.bytes(), max_bytes);
  shape.insert(shape.begin(), cells.size());
  if (longest.bytes() > PTRDIFF_MAX) throw std::bad_alloc();

  Array batch{longest, spec_.pool->acquire(static_cast<size_t>(longest.bytes()), true)};
  std::array<uint8_t, 16> filler{};
  cast(pad.spec.dtype, pad.data.get(), 1, longest.dtype, filler.data());
  uint8_t* out = batch.data.get();
  copy_array({product(shape)}, item, filler.data(), {0}, out, {item});
  for (const Cell& cell : cells) {
    const auto& [spec, data] = std::get<Array>(cell);
    copy_array(spec.shape, item, data.get(), c_strides(spec.shape, item), out, strides);
    out += row_bytes;
  }
  return batch;
}

}  // namespace turboloader
