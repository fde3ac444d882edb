// This reader serves any format that can list where each sample's bytes are.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "codecs/bytes/byte_codec.h"
#include "formats/column_reader.h"

namespace turboloader {

// A ByteRange is one row of the table. `file` and `codec` are positions in the reader's lists.
struct ByteRange {
  std::array<uint64_t, 2> bounds;  // SmallReads takes the first byte and the end in this form.
  uint32_t file;
  uint32_t codec;
};

// A ByteRangeReader gives each sample's bytes, decompressed if its row names a codec.
class ByteRangeReader : public ColumnReader {
 public:
  // An entry of `codecs` is the name of a compressor, or is empty for bytes that are stored as they
  // are. Throws std::invalid_argument for an unknown codec, or a row that points outside the lists.
  ByteRangeReader(std::vector<FileRef> files, const std::vector<std::optional<std::string>>& codecs,
                  std::vector<ByteRange> ranges);

  uint64_t size() const override { return ranges_.size(); }
  ArrayView view(uint64_t index, ReadContext& context) const override;
  void read_ahead(uint64_t index, ReadContext& context) const override;
  void prefetch(uint64_t index, ReadContext& context) const override;

 private:
  Bytes stored_bytes(const ByteRange& range, ReadContext& context) const;

  std::vector<FileRef> files_;
  std::vector<const ByteCodec*> codecs_;  // Null stands for no compression.
  std::vector<ByteRange> ranges_;
};

}  // namespace turboloader
