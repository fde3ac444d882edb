// Reads one entry of a zip file: a local header, and then the member's stored or deflated bytes.
#pragma once

#include "codecs/bytes/byte_codec.h"

namespace turboloader {

// The central directory has these for every member. A local header may lack them.
struct ZipSums {
  uint64_t stored_bytes;
  uint32_t crc;
};

// Returns the member, which is in `buffer` or is a part of `entry`. Throws DataError.
Bytes unzip(Bytes entry, const ZipSums& sums, MutableBytes buffer);

}  // namespace turboloader
