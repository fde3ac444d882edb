#pragma once

#include <array>
#include <vector>

#include "codecs/bytes/byte_codec.h"

namespace turboloader {

// The codecs in this build.
const std::vector<const ByteCodec*>& byte_codecs();

// The codecs that a chunk went through when it was written, in that order.
class Chain {
 public:
  struct Stage {
    const ByteCodec* codec;
    size_t item_bytes;
  };
  using Buffers = std::array<Scratch, 2>;

  // Throws std::invalid_argument for a name that this build lacks.
  void add(const std::string& name, size_t item_bytes);

  bool empty() const { return stages_.empty(); }

  // More than any codec stores for `decoded` bytes.
  static uint64_t stored_limit(uint64_t decoded) { return decoded + decoded / 2 + 65536; }

  // Fills all of `out`, or throws DataError. Bit k of `skipped` says that step k was left out.
  void decode(Bytes stored, uint32_t skipped, MutableBytes out, Buffers& buffers) const;

 private:
  std::vector<Stage> stages_;
};

}  // namespace turboloader
