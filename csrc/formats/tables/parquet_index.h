// Finds every value of a Parquet column of bytes, so that one can be read without the others.
#pragma once

#include <string>
#include <vector>

#include "base/byte_source.h"
#include "codecs/bytes/byte_codec.h"

namespace turboloader::parquet {

enum class Compression : uint8_t { kNone, kSnappy, kGzip, kZstd };

// A ColumnChunk is one column of one row group, as the file's footer describes it.
struct ColumnChunk {
  uint64_t offset;
  uint64_t bytes;
  uint64_t rows;
  Compression compression;
};

// A Page is the part of a page that is compressed as one.
struct Page {
  static constexpr uint32_t kNoBlocks = UINT32_MAX;

  uint64_t offset;
  uint32_t stored_bytes;
  uint32_t bytes;
  uint32_t compression;  // It is a Compression, and this wide so that the struct has no padding.
  uint32_t first_block;  // Where snappy's blocks stand alone, this is a place in the index's list.

  bool is_plain() const { return compression == static_cast<uint32_t>(Compression::kNone); }
  // Returns whether a value can be had only by decoding all of the page.
  bool is_indivisible() const { return !is_plain() && first_block == kNoBlocks; }

  // Decodes a page that is not plain. Returns the starts of its blocks, if they stand alone.
  std::vector<uint32_t> decode(Bytes stored, uint8_t* out) const;
};

struct Value {
  static constexpr uint32_t kNull = UINT32_MAX;

  uint32_t page;    // It is kNull if the row has no value.
  uint32_t offset;  // This counts in the decoded page.
  uint32_t bytes;
};

// A ColumnIndex covers one column of one file. All its functions throw DataError.
struct ColumnIndex {
  // The column must not lie in a list. A row has a value if its level is `max_definition`.
  static ColumnIndex build(ByteSource& file, const std::vector<ColumnChunk>& chunks,
                           uint32_t max_definition, uint64_t max_page_bytes);
  // The result is safe to use, whatever the bytes were.
  static ColumnIndex parse(Bytes stored);
  std::string serialize() const;

  std::vector<Page> pages;
  std::vector<uint32_t> block_starts;  // These count from their page's offset.
  std::vector<Value> values;           // There is one for each row.
};

}  // namespace turboloader::parquet
