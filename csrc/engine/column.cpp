#include "engine/column.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/platform.h"

namespace turboloader {

void Column::load(size_t row, uint64_t index, Key sample_key, Workspace& workspace) {
  const Key key = sample_key.with(spec_.stream);
  if (spec_.callback) {
    cells_[row] = spec_.callback(spec_.field->load_alone(index, key, workspace), key);
    workspace.charge(kCallback);
  } else {
    spec_.field->load(index, key, workspace,
                      [this, row](const ArraySpec& spec) { return place(row, spec); });
  }
}

uint8_t* Column::place(size_t row, const ArraySpec& spec) {
  const size_t bytes = spec.bytes();
  if (spec_.pool && bytes <= SIZE_MAX / cells_.size()) {
    const std::scoped_lock lock(mutex_);
    if (!block_.data) {
      const bool may_grow = waiting_rows_++ >= cells_.size() / 2;
      block_ = {spec, spec_.pool->acquire(bytes * cells_.size(), may_grow)};
    }
    if (block_.data && spec == block_.spec) {
      cells_[row].reset();
      return block_.data.get() + row * bytes;
    }
  }
  const Array apart{spec, platform::allocate(bytes)};
  cells_[row] = apart;
  return apart.data.get();
}

void Column::move_into_block(size_t row) {
  std::optional<Cell>& cell = cells_[row];
  const Array* apart = cell ? std::get_if<Array>(&*cell) : nullptr;
  if (apart == nullptr || !block_.data || !(apart->spec == block_.spec)) return;
  const size_t bytes = block_.spec.bytes();
  std::memcpy(block_.data.get() + row * bytes, apart->data.get(), bytes);
  cell.reset();
}

ColumnValues Column::finish(const std::vector<size_t>& rows) {
  for (const size_t row : rows) move_into_block(row);
  const size_t bytes = block_.spec.bytes();
  const auto is_apart = [&](size_t row) { return cells_[row].has_value(); };
  if (!rows.empty() && std::none_of(rows.begin(), rows.end(), is_apart)) {
    uint8_t* data = block_.data.get();
    for (size_t i = 0; i < rows.size(); ++i) {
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
  return cells;
}

}  // namespace turboloader
