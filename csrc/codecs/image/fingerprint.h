#pragma once

#include "base/content_cache.h"
#include "kernels/crc32c.h"

namespace turboloader {

// Returns the fingerprint under which a decoder caches what it has learned of a file. A checksum of
// each half gives 64 bits at the price of 32.
inline Fingerprint fingerprint(Bytes file) {
  const size_t half = file.size() / 2;
  return {uint64_t{crc32c(file.substr(0, half))} << 32 | crc32c(file.substr(half)), file.size()};
}

}  // namespace turboloader
