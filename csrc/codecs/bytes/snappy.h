// Snappy, with a way into the middle of a stream.
//
// A stream is its decoded size, and then *elements*: literal bytes, and copies of earlier output.
// Every known compressor works on blocks of 64 KiB, and none of its elements reaches out of a
// block. The format does not promise that. But where it holds, any run of blocks can be decoded
// alone.
#pragma once

#include <vector>

#include "codecs/bytes/byte_codec.h"

namespace turboloader::snappy {

constexpr size_t kBlockBytes = 65536;

// Fills all of `out` from a whole stream. Returns where each block's elements begin, and where the
// last ones end; or nothing if the blocks depend on each other.
std::vector<uint32_t> decode_stream(Bytes stream, MutableBytes out);

// Fills all of `out` from the elements of some blocks.
void decode_blocks(Bytes elements, MutableBytes out);

}  // namespace turboloader::snappy
