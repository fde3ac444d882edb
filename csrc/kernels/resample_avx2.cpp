#include <immintrin.h>

#include "kernels/blend_x86.h"

namespace turboloader::simd {
namespace {

__m256i load(const uint8_t* from) {
  return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
}

void store(uint8_t* to, __m256i value) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), value);
}

// A perfect shuffle of the bytes in eight vectors, lane by lane. It rotates the bits of a byte's
// address (vector, place) by one, so three turn 8x16 into 16x8, and four turn 16x8 into 8x16.
// Eight vectors at a time leave half the registers free, and nothing spills.
template <int kTimes>
[[gnu::always_inline]] inline void shuffle(__m256i (&v)[8]) {
  __m256i mixed[8];
  for (size_t i = 0; i < 4; ++i) {
    mixed[2 * i] = _mm256_unpacklo_epi8(v[i], v[i + 4]);
    mixed[2 * i + 1] = _mm256_unpackhi_epi8(v[i], v[i + 4]);
  }
  for (size_t i = 0; i < 8; ++i) v[i] = mixed[i];
  if constexpr (kTimes > 1) shuffle<kTimes - 1>(v);
}

// Transposes the 16x16 bytes in each lane: `read(i)` gives row i, `write(i, v)` takes column i.
template <class Read, class Write>
[[gnu::always_inline]] inline void transpose(Read read, Write write) {
  __m256i upper[8];
  __m256i lower[8];
  for (int i = 0; i < 8; ++i) upper[i] = read(i);
  shuffle<3>(upper);
  for (int i = 0; i < 8; ++i) lower[i] = read(i + 8);
  shuffle<3>(lower);
  for (int i = 0; i < 8; ++i) {
    write(2 * i, _mm256_unpacklo_epi64(upper[i], lower[i]));
    write(2 * i + 1, _mm256_unpackhi_epi64(upper[i], lower[i]));
  }
}

struct Avx2 {
  using Vector = __m256i;
  using U16 [[gnu::vector_size(32)]] = uint16_t;
  using U32 [[gnu::vector_size(32)]] = uint32_t;

  static Vector all(int32_t value) { return _mm256_set1_epi32(value); }
  static Vector all(int64_t value) { return _mm256_set1_epi64x(value); }
  static Vector in_each_lane(__m128i lane) { return _mm256_broadcastsi128_si256(lane); }
  static Vector pick(Vector bytes, Vector at) { return _mm256_shuffle_epi8(bytes, at); }
  static Vector zip_low(Vector a, Vector b) { return _mm256_unpacklo_epi8(a, b); }
  static Vector zip_high(Vector a, Vector b) { return _mm256_unpackhi_epi8(a, b); }
  static Vector weigh_bytes(Vector levels, Vector by) { return _mm256_maddubs_epi16(levels, by); }
  static Vector weigh_shorts(Vector levels, Vector by) { return _mm256_madd_epi16(levels, by); }
  static Vector scaled(Vector v, Vector by) { return _mm256_mulhrs_epi16(v, by); }
  static Vector to_levels(Vector a, Vector b) { return _mm256_packus_epi16(a, b); }
  static Vector alternate(Vector even, Vector odd) { return _mm256_blend_epi16(even, odd, 0xaa); }
};

}  // namespace

void to_strip(const uint8_t* rows, ptrdiff_t stride, int height, size_t width, uint8_t* strip,
              ptrdiff_t pitch) {
  if (width < kStripColumns) {
    scalar::to_strip(rows, stride, height, width, strip, pitch);
    return;
  }
  const uint8_t* row[kStripRows];
  for (int y = 0; y < kStripRows; ++y) row[y] = rows + (y < height ? y : 0) * stride;
  for (size_t next = 0; next < width; next += kStripColumns) {
    const size_t x = next + kStripColumns <= width ? next : width - kStripColumns;  // May overlap.
    transpose(
        [&](int y) {
          return _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(row[y + 16] + x),
                                     reinterpret_cast<const __m128i*>(row[y] + x));
        },
        [&](int i, __m256i column) { store(strip + (x + i) * pitch, column); });
  }
}

void from_strip(const uint8_t* strip, ptrdiff_t pitch, size_t width, uint8_t* rows,
                ptrdiff_t stride) {
  for (size_t x = 0; x < width; x += kStripColumns) {
    transpose([&](int i) { return load(strip + (x + i) * pitch); },
              [&](int y, __m256i two_rows) {
                _mm256_storeu2_m128i(reinterpret_cast<__m128i*>(rows + (y + 16) * stride + x),
                                     reinterpret_cast<__m128i*>(rows + y * stride + x), two_rows);
              });
  }
}

void blend(const uint8_t* lines, ptrdiff_t stride, size_t width, const Filter& filter,
           uint8_t* out) {
  if (width < sizeof(__m256i)) {
    scalar::blend(lines, stride, width, filter, out);
    return;
  }
  X86Blend<Avx2>::run(lines, stride, width, filter, out);
}

}  // namespace turboloader::simd
