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
  bool is_plain = true;      // And not a link or a sparse file, whose content is elsewhere.
  std::string link;          // The name that it links to, if it is a link.
  bool is_symbolic = false;  // That name is then relative to its own folder.
};

bool is_tar(Bytes front);

// Goes through the files in a ustar, GNU or PAX archive, or in several that are laid end to end.
class TarReader {
 public:
  TarReader(ByteSource& source, uint64_t offset) : source_(source), offset_(offset) {}

  // Nothing at the end of the source. Throws DataError.
  std::optional<TarMember> next();

  uint64_t offset() const { return offset_; }
  bool saw_end_marker() const { return zeros_ > 0; }
  // Where zeros stand that do not end an archive, so that members are lost. Ask it at the end.
  std::optional<uint64_t> hole() const;

 private:
  // A run of zeros, taken as the end of an archive.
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
  uint64_t zeros_ = 0;  // Just before `offset_`.
  std::vector<End> unusual_ends_;
};

}  // namespace turboloader
