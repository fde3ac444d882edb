#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/byte_source.h"

namespace turboloader {

struct TarMember {
  std::string name;
  uint64_t first_header = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
  bool is_plain = true;  // This is false for a link or a sparse file, whose content is elsewhere.
  std::string link;      // The name that it links to, if it is a link.
  bool is_symbolic = false;  // A symbolic link's target is relative to its own folder.
};

bool is_tar(Bytes front);

// Goes through the files in a ustar, GNU or PAX archive, or in several that are laid end to end.
class TarReader {
 public:
  TarReader(ByteSource& source, uint64_t offset) : source_(source), offset_(offset) {}

  // Returns nothing at the end of the source. Throws DataError.
  std::optional<TarMember> next();

  uint64_t offset() const { return offset_; }
  bool saw_end_marker() const { return zeros_ > 0; }
  // Returns the offset of zeros that do not end an archive, and so mean that members are lost. Call
  // it at the end.
  std::optional<uint64_t> hole() const;

 private:
  // An End is a run of zeros that is taken as the end of an archive.
  struct End {
    uint64_t offset;
    uint64_t zero_blocks;
    uint64_t archive_blocks;

    bool fits(uint64_t blocking_factor) const;
  };

  void check_zeros();

  ByteSource& source_;
  uint64_t offset_;
  uint64_t archive_start_ = 0;
  uint64_t zeros_ = 0;  // So many zero bytes come just before `offset_`.
  std::vector<End> unusual_ends_;
};

}  // namespace turboloader
