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

// Repeats four bytes of each lane, which `places` names from the last to the first. 0x80 is a zero.
__m256i repeat(__m256i bytes, uint32_t places) {
  return _mm256_shuffle_epi8(bytes, _mm256_set1_epi32(static_cast<int>(places)));
}

// Adding this to a weight leaves `high` in its third byte; see "22-bit weights" in kernels.h.
__m256i with_carry(__m256i weights) { return _mm256_add_epi32(weights, _mm256_set1_epi32(0x8000)); }

// Sums holds the weighted sums of 16 levels, for the two parts of the weights. Those of the low
// parts take 32 bits, so the levels at even and at odd places have a vector each.
struct Sums {
  __m256i high = _mm256_setzero_si256();
  __m256i even = high;
  __m256i odd = high;

  // Each 16-bit element of `levels` has a byte from each of two lines. Each 64-bit element of
  // `weights` has the weights of both.
  void add_two(__m256i levels, __m256i weights) {
    const __m256i evens = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, -1, 1, -1, 4, -1, 5, -1, 8, -1, 9, -1, 12, -1, 13, -1));
    const __m256i odds = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(2, -1, 3, -1, 6, -1, 7, -1, 10, -1, 11, -1, 14, -1, 15, -1));
    const __m256i low = repeat(weights, 0x05040100);
    add(_mm256_maddubs_epi16(levels, repeat(with_carry(weights), 0x06020602)),
        _mm256_madd_epi16(_mm256_shuffle_epi8(levels, evens), low),
        _mm256_madd_epi16(_mm256_shuffle_epi8(levels, odds), low));
  }

  // Each 16-bit element of `levels` is a level, and each 32-bit element of `weight` is the weight.
  void add_one(__m256i levels, __m256i weight) {
    add(_mm256_maddubs_epi16(levels, repeat(with_carry(weight), 0x02020202)),
        _mm256_madd_epi16(levels, repeat(weight, 0x80800100)),
        _mm256_madd_epi16(levels, _mm256_slli_epi32(weight, 16)));
  }

  void add(__m256i to_high, __m256i to_even, __m256i to_odd) {
    high = _mm256_add_epi16(high, to_high);
    even = _mm256_add_epi32(even, to_even);
    odd = _mm256_add_epi32(odd, to_odd);
  }

  // Returns the rounded levels in 16 bits each. The multiplication is a shift that rounds.
  __m256i levels() const {
    const __m256i carried = _mm256_blend_epi16(_mm256_srli_epi32(even, 16), odd, 0b10101010);
    return _mm256_mulhrs_epi16(_mm256_add_epi16(high, carried),
                               _mm256_set1_epi16(1 << (31 - kWeightBits)));
  }
};

// Inlined where `count` is a constant, this unrolls and splits the weights once for the line.
[[gnu::always_inline]] inline void blend_line(const uint8_t* __restrict lines, ptrdiff_t stride,
                                              size_t width, const int32_t* __restrict weights,
                                              int count, uint8_t* __restrict out) {
  for (size_t next = 0; next < width; next += sizeof(__m256i)) {
    const size_t x =
        next < width - sizeof(__m256i) ? next : width - sizeof(__m256i);  // May overlap.
    Sums left;
    Sums right;
    int k = 0;
    for (; k + 1 < count; k += 2) {
      int64_t pair = 0;
      std::memcpy(&pair, weights + k, sizeof pair);
      const __m256i first = load(lines + k * stride + x);
      const __m256i second = load(lines + (k + 1) * stride + x);
      left.add_two(_mm256_unpacklo_epi8(first, second), _mm256_set1_epi64x(pair));
      right.add_two(_mm256_unpackhi_epi8(first, second), _mm256_set1_epi64x(pair));
    }
    if (k < count) {
      const __m256i last = load(lines + k * stride + x);
      const __m256i zero = _mm256_setzero_si256();
      left.add_one(_mm256_unpacklo_epi8(last, zero), _mm256_set1_epi32(weights[k]));
      right.add_one(_mm256_unpackhi_epi8(last, zero), _mm256_set1_epi32(weights[k]));
    }
    store(out + x, _mm256_packus_epi16(left.levels(), right.levels()));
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
  if (width < sizeof(__m256i)) {
    scalar::blend(lines, stride, width, filter, out);
    return;
  }
  for (size_t i = 0; i < filter.outputs; ++i, out += width) {
    const Tap tap = filter.taps[i];
    const uint8_t* first = lines + tap.first * stride;
    const int32_t* weights = filter.weights + tap.weights;
    if (tap.count == 1 && weights[0] == 1 << kWeightBits) {
      std::memcpy(out, first, width);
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
