// The indexes of record files, in the cache folder.
//
// An index is built once for each version of a data file, even by processes that start together:
// the first takes a lock, and the rest wait for as long as it runs and read its result. It appears
// by a rename, and has a checksum. One that is stale, torn or damaged is built again, and a folder
// that cannot be written only costs time.
#pragma once

#include <functional>
#include <string>

#include "base/bytes.h"
#include "io/file.h"

namespace turboloader {

struct StoredIndex {
  std::string content;
  // Too large to hold for good: it is read in parts, and its reader must check them. It is left
  // here only if it could not be stored.
  std::string appendix;
};

class IndexEntry {
 public:
  // The index of this `kind` for `file`, which is at the real path `path`. `kind` holds the version
  // of its format. With an empty `folder`, nothing is stored.
  IndexEntry(const std::string& folder, Bytes kind, const std::string& path, const File& file);

  // `while_waiting` is called often while another process builds it, and may throw.
  StoredIndex get(const std::function<StoredIndex()>& build,
                  const std::function<void()>& while_waiting) const;

  // Returns false if that part of the appendix is no longer there.
  bool read_appendix(uint64_t offset, size_t count, uint8_t* out) const;

  void discard() const;

 private:
  std::optional<StoredIndex> load() const;
  bool store(const Descriptor& draft, const StoredIndex& index) const;
  void outwait_clock_tick() const;

  std::string location_;
  std::string identity_;
  int64_t changed_;
};

}  // namespace turboloader
