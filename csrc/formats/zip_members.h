#pragma once

#include <vector>

#include "formats/column_reader.h"

namespace turboloader {

// A ZipMember is one row of a zip file's central directory.
struct ZipMember {
  uint64_t offset;       // Its local header begins here,
  uint64_t entry_bytes;  // and its data ends within so many bytes.
  uint64_t stored_bytes;
  uint64_t bytes;
  uint64_t crc;
};

// Gives the content of members of one zip file, with one read for each.
class ZipMemberReader : public ColumnReader {
 public:
  ZipMemberReader(FileRef file, std::vector<ZipMember> members)
      : file_(std::move(file)), members_(std::move(members)) {}

  uint64_t size() const override { return members_.size(); }
  ArrayView view(uint64_t index, ReadContext& context) const override;
  void read_ahead(uint64_t index, ReadContext& context) const override;

 private:
  FileRef file_;
  std::vector<ZipMember> members_;
};

}  // namespace turboloader
