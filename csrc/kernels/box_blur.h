// A kernel that blurs with a box, with Pillow's arithmetic.
#pragma once

#include <cstddef>
#include <cstdint>

namespace turboloader {

constexpr int kBoxWeightBits = 24;
constexpr int kMaxBoxRadius = 127;  // The levels within such a box add up to under 2^16.

// A box covers the lines within `radius` wholly, and the next one on each side in part. The
// weights are fixed point, with kBoxWeightBits after the point.
struct BoxWeights {
  int radius;
  uint32_t inner;
  uint32_t outer;
};

// Blurs across `count` lines that lie end to end, and of which the first and the last repeat
// beyond the edge. `width`, the bytes in a line, is a multiple of 32.
using BlurLines = void(const uint8_t* lines, int count, size_t width, const BoxWeights& box,
                       uint8_t* out);

}  // namespace turboloader
