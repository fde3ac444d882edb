#pragma once

#include "formats/column_reader.h"
#include "formats/tables/parquet_index.h"

namespace turboloader::parquet {

// Reads a column of bytes from one file, a value at a time. In a plain page a value is a range of
// the file, and with snappy it is in a few blocks. Any other page goes through the chunk cache.
class ValueReader : public ColumnReader {
 public:
  ValueReader(FileRef file, ColumnIndex index) : file_(std::move(file)), index_(std::move(index)) {}

  uint64_t size() const override { return index_.values.size(); }
  ArrayView view(uint64_t row, ReadContext& context) const override;
  void read_ahead(uint64_t row, ReadContext& context) const override;

  const ColumnIndex& index() const { return index_; }

 private:
  // A Span is the least of a page that gives a value.
  struct Span {
    uint64_t offset;  // These two are in the file,
    uint32_t stored_bytes;
    uint32_t start;  // and these two are in the decoded page.
    uint32_t bytes;
  };

  Span span_of(const Value& value) const;
  Bytes fetch(const Span& span, ReadContext& context) const;
  ChunkCache::ChunkId id_of(const Value& value) const;

  FileRef file_;
  ColumnIndex index_;
};

}  // namespace turboloader::parquet
