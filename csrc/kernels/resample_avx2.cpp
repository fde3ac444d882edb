#include <immintrin.h>

#include <cstring>

#include "kernels/kernels.h"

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

// The running sums of 32 bytes.
class Sums {
 public:
  // Adds two lines at once: `weights` holds their two weights in every 32-bit element.
  void add(__m256i first, __m256i second, __m256i weights) {
    const __m256i zero = _mm256_setzero_si256();
    const __m256i low = _mm256_unpacklo_epi8(first, second);
    const __m256i high = _mm256_unpackhi_epi8(first, second);
    a_ = _mm256_add_epi32(a_, _mm256_madd_epi16(_mm256_unpacklo_epi8(low, zero), weights));
    b_ = _mm256_add_epi32(b_, _mm256_madd_epi16(_mm256_unpackhi_epi8(low, zero), weights));
    c_ = _mm256_add_epi32(c_, _mm256_madd_epi16(_mm256_unpacklo_epi8(high, zero), weights));
    d_ = _mm256_add_epi32(d_, _mm256_madd_epi16(_mm256_unpackhi_epi8(high, zero), weights));
  }

  __m256i levels() const { return _mm256_packus_epi16(narrow(a_, b_), narrow(c_, d_)); }

 private:
  static __m256i narrow(__m256i a, __m256i b) {
    return _mm256_packs_epi32(_mm256_srai_epi32(a, kWeightBits), _mm256_srai_epi32(b, kWeightBits));
  }

  __m256i a_ = _mm256_set1_epi32(1 << (kWeightBits - 1));
  __m256i b_ = a_;
  __m256i c_ = a_;
  __m256i d_ = a_;
};

// Inlined where `count` is a constant, this unrolls and keeps the weights in registers.
[[gnu::always_inline]] inline void blend_line(const uint8_t* __restrict lines, ptrdiff_t stride,
                                              size_t width, const int16_t* __restrict weights,
                                              int count, uint8_t* __restrict out) {
  for (size_t x = 0; x < width; x += sizeof(__m256i)) {
    Sums sums;
    int k = 0;
    for (; k + 1 < count; k += 2) {
      int32_t pair = 0;
      std::memcpy(&pair, weights + k, sizeof pair);
      sums.add(load(lines + k * stride + x), load(lines + (k + 1) * stride + x),
               _mm256_set1_epi32(pair));
    }
    if (k < count) {
      sums.add(load(lines + k * stride + x), _mm256_setzero_si256(), _mm256_set1_epi16(weights[k]));
    }
    store(out + x, sums.levels());
  }
}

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
  for (size_t i = 0; i < filter.outputs; ++i, out += width) {
    const Tap tap = filter.taps[i];
    const uint8_t* first = lines + tap.first * stride;
    const int16_t* weights = filter.weights + tap.weights;
    if (tap.count == 1 && weights[0] == 1 << kWeightBits) {
      for (size_t x = 0; x < width; x += sizeof(__m256i)) store(out + x, load(first + x));
    } else if (tap.count == 2) {
      blend_line(first, stride, width, weights, 2, out);
    } else if (tap.count == 3) {
      blend_line(first, stride, width, weights, 3, out);
    } else if (tap.count == 4) {
      blend_line(first, stride, width, weights, 4, out);
    } else {
      blend_line(first, stride, width, weights, tap.count, out);
    }
  }
}

}  // namespace turboloader::simd
