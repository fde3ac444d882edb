// Normal noise in which every value is a function of a key and its own number.
//
// A 32-bit hash gives a sign and the probability u of the tail beyond the value. As a float, u's
// exponent and first fraction bits pick a segment of the inverse distribution function, which is
// straight enough there to interpolate, out to 6.2 deviations.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/half.h"

namespace turboloader {

constexpr int kQuantileBits = 5;  // Each halving of u has this many bits' worth of segments.

// The value at the start of each segment, for u from 2^-32 to 1/2 and one more.
extern const float* const kNormalQuantiles;
constexpr int kQuantileCount = (31 << kQuantileBits) + 2;

// The kernel makes the values numbered from `first` on. It rounds `count` up to a multiple of
// kNoiseGroup.
constexpr size_t kNoiseGroup = 8;
using Normals = void(uint64_t key, uint32_t first, size_t count, float* out);

// T is uint32_t, or a vector of them.
template <class T>
[[gnu::always_inline]] inline T hash_number(T x, uint64_t key) {
  x += static_cast<uint32_t>(key);
  x = (x ^ x >> 16) * 0x7feb352dU;
  x = (x ^ x >> 15 ^ static_cast<uint32_t>(key >> 32)) * 0x846ca68bU;
  x = (x ^ x >> 16) * 0x9e3779b1U;
  return x ^ x >> 15;
}

// Returns one value. The GPU's kernels use this too, with their own copy of the quantiles.
inline float normal_number(uint32_t number, uint64_t key, const float* quantiles) {
  constexpr int kFractionBits = 23 - kQuantileBits;
  const uint32_t hash = hash_number(number, key);
  const uint32_t tail = bits_of(static_cast<float>((hash & 0x7fffffff) | 1)) - bits_of(1);
  const float* knot = quantiles + (tail >> kFractionBits);
  const float into = static_cast<float>(tail % (1 << kFractionBits)) / (1 << kFractionBits);
  return float_of(bits_of(knot[0] + (knot[1] - knot[0]) * into) ^ (hash & 0x80000000));
}

}  // namespace turboloader
