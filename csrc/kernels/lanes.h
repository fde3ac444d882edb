// Vectors, for the kernels that read the same in AVX2 and NEON: those in the *_simd.cpp files.
//
// Integer arithmetic, comparison and `?:` are the compiler's own. What it would do badly is in
// intrinsics, in lanes_avx2.h and lanes_neon.h:
//
//   F32                + - * of floats, which the compiler keeps out of 32-bit NEON
//   widen(v)           two vectors of twice the width, in an order that `narrow` undoes
//   narrow(a, b)       clamped to what an unsigned half holds
//   in_order(v)        for bytes that were narrowed twice from four consecutive vectors
//   pick(bytes, at)    bytes[at] of 16, or zero for 128
//   reversed(v)        the bytes, last first
//   bits_set(v)        a bit for each byte, which is all ones or zero
//   spread(bytes)      one vector's worth of bytes as 32-bit values, in order
//   high_product(v, n) v * n >> 16
//   quotient(a, b)     a / b rounded down, for 0 <= a < 2^17 and b >= 1
//   gather(base, at)   base[at]
//   to_doubles(texel)  its four bytes as F64x4
//   to_texel(v)        the reverse, truncated and clamped
//   Table              of 256 bytes, to look bytes up in
//   load_rgb(pixels)   one vector for each channel
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace turboloader::simd {

#ifdef __AVX2__
constexpr size_t kBytes = 32;
#else
constexpr size_t kBytes = 16;
#endif
constexpr size_t kWords = kBytes / 4;

using U8 [[gnu::vector_size(kBytes)]] = uint8_t;
using U16 [[gnu::vector_size(kBytes)]] = uint16_t;
using U32 [[gnu::vector_size(kBytes)]] = uint32_t;
using I32 [[gnu::vector_size(kBytes)]] = int32_t;
using F64x4 [[gnu::vector_size(32)]] = double;

template <class V>
struct Halves {
  V low;
  V high;
};

struct Channels {
  U8 red;
  U8 green;
  U8 blue;
};

template <class V>
V load(const void* from) {
  V value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
void store(void* to, V value) {
  std::memcpy(to, &value, sizeof value);
}

// Returns the same bits as another type.
template <class To, class From>
To as(From value) {
  return load<To>(&value);
}

template <class V>
V least(V a, V b) {
  return a < b ? a : b;
}

template <class V>
V most(V a, V b) {
  return a > b ? a : b;
}

}  // namespace turboloader::simd

#ifdef __AVX2__
#include "kernels/lanes_avx2.h"
#else
#include "kernels/lanes_neon.h"
#endif

namespace turboloader::simd {

// Works on the two halves of some vectors at twice their width.
template <class Work, class... V>
[[gnu::always_inline]] inline auto widened(Work work, V... v) {
  return narrow(work(widen(v).low...), work(widen(v).high...));
}

}  // namespace turboloader::simd
