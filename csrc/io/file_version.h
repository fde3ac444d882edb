#pragma once

#include <cstdint>

namespace turboloader {

// A file whose version is the same has the same content. The converse does not hold: `touch`,
// `chmod` and copying give a file a new version, and so may another node or a new mount.
struct FileVersion {
  uint64_t size = 0;
  int64_t tag = 0;  // This hashes a local file's times and inode number, or an object's ETag.

  bool operator==(const FileVersion& other) const { return size == other.size && tag == other.tag; }
};

}  // namespace turboloader
