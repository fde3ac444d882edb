// Compressors, filters and checksums: the steps between a chunk's stored bytes and its values.
#pragma once

#include <string>

#include "base/bytes.h"
#include "base/error.h"

namespace turboloader {

// MutableBytes is borrowed memory that a codec may write to.
struct MutableBytes {
  uint8_t* data;
  size_t size;

  Bytes first(size_t count) const { return as_bytes(data, count); }
};

struct ByteCodec {
  const char* name;
  // The result is in `buffer`, or is a part of `in`. Throws DataError, also if `buffer` is too
  // small. Whatever a library must prepare is kept by the thread.
  Bytes (*decode)(Bytes in, MutableBytes buffer, size_t item_bytes);
  std::string (*version)();  // Returns the library's version. It is null for our own code.
};

[[noreturn]] inline void corrupt(const char* codec, const std::string& detail = "") {
  throw DataError(std::string("its ") + codec + " data is corrupt" +
                  (detail.empty() ? "" : " (" + detail + ")"));
}

// Returns the checksum that zip and Parquet use.
uint32_t crc32_of(Bytes bytes);

// Zarr's shard index, zip and PNG use these directly. The others are declared beside the table in
// chain.cpp.
extern const ByteCodec kCrc32cCodec;
extern const ByteCodec kDeflateCodec;
extern const ByteCodec kZlibCodec;

}  // namespace turboloader
