// These readers give the bytes of values that another library has laid out.
#pragma once

#include <functional>
#include <vector>

#include "formats/adapters.h"

namespace turboloader {

// Each value is a range of memory that `owner` keeps alive.
class MemoryRanges : public ColumnReader {
 public:
  MemoryRanges(std::vector<Bytes> values, std::shared_ptr<void> owner)
      : values_(std::move(values)), owner_(std::move(owner)) {}

  uint64_t size() const override { return values_.size(); }
  ArrayView view(uint64_t index, ReadContext& /*context*/) const override {
    return ArrayView::of(values_.at(index));
  }
  void prefetch(uint64_t index, ReadContext& /*context*/) const override {
    __builtin_prefetch(values_.at(index).data());
  }

 private:
  std::vector<Bytes> values_;
  std::shared_ptr<void> owner_;
};

// The values are decoded a row group at a time, into the chunk cache. A decoded group begins with
// two 64-bit offsets into itself for each row, between which the value lies. A null has -1.
class RowGroupReader : public ColumnReader {
 public:
  RowGroupReader(const std::vector<uint64_t>& rows, uint64_t id, ChunkCache::Decode decode);

  uint64_t size() const override { return rows_.total(); }
  ArrayView view(uint64_t index, ReadContext& context) const override;

 private:
  Partition rows_;
  uint64_t groups_;
  uint64_t id_;
  ChunkCache::Decode decode_;
};

}  // namespace turboloader
