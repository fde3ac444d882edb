#pragma once

#include <cstdint>

namespace turboloader {

// Tells a file from what was at its path before or after.
struct FileVersion {
  uint64_t size = 0;
  int64_t modified = 0;  // In nanoseconds. Of a remote object, a hash of its tag.

  bool operator==(const FileVersion& other) const {
    return size == other.size && modified == other.modified;
  }
};

}  // namespace turboloader
