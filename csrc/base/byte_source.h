#pragma once

#include "base/bytes.h"
#include "base/error.h"

namespace turboloader {

// Bytes that a parser goes through, without caring where they come from.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  // Fewer than `count` only at the end. They are valid until the next call.
  virtual Bytes fetch(uint64_t offset, size_t count) = 0;

  // Throws DataError if the bytes end too soon.
  Bytes fetch_all(uint64_t offset, size_t count) {
    const Bytes bytes = fetch(offset, count);
    if (bytes.size() < count) {
      throw DataError("the file is truncated: it ends before byte " +
                      std::to_string(offset + count));
    }
    return bytes;
  }
};

class MemorySource : public ByteSource {
 public:
  explicit MemorySource(Bytes bytes) : bytes_(bytes) {}

  Bytes fetch(uint64_t offset, size_t count) override {
    return offset < bytes_.size() ? bytes_.substr(static_cast<size_t>(offset), count) : Bytes();
  }

 private:
  Bytes bytes_;
};

}  // namespace turboloader
