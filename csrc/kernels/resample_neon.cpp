#include <arm_neon.h>

#include <cstring>

#include "kernels/kernels.h"

namespace turboloader::simd {
namespace {

// A perfect shuffle of the bytes in eight vectors. It rotates the bits of a byte's address
// (vector, place) by one, so three of them turn 8 rows of 16 into 16 columns of 8.
template <int kTimes>
[[gnu::always_inline]] inline void shuffle(uint8x16_t (&v)[8]) {
  uint8x16x2_t mixed[4];
  for (size_t i = 0; i < 4; ++i) mixed[i] = vzipq_u8(v[i], v[i + 4]);
  for (size_t i = 0; i < 8; ++i) v[i] = mixed[i / 2].val[i % 2];
  if constexpr (kTimes > 1) shuffle<kTimes - 1>(v);
}

// Transposes 8 rows of 16 bytes, which fit in the registers of 32-bit ARM too.
template <class Row>
[[gnu::always_inline]] inline void transpose(Row row, uint8_t* out, ptrdiff_t out_stride) {
  uint8x16_t v[8];
  for (int i = 0; i < 8; ++i) v[i] = vld1q_u8(row(i));
  shuffle<3>(v);
  for (const uint8x16_t two_columns : v) {
    vst1_u8(out, vget_low_u8(two_columns));
    vst1_u8(out + out_stride, vget_high_u8(two_columns));
    out += 2 * out_stride;
  }
}

// Sums holds the weighted sums of 8 levels, for the two parts of the weights; see "22-bit weights"
// in kernels.h.
class Sums {
 public:
  void add(uint8x8_t line, int32_t weight) {
    const int16x8_t levels = vreinterpretq_s16_u16(vmovl_u8(line));
    high_ = vmlaq_n_s16(high_, levels, static_cast<int16_t>((weight + 0x8000) >> 16));
    left_ = vmlal_n_s16(left_, vget_low_s16(levels), static_cast<int16_t>(weight));
    right_ = vmlal_n_s16(right_, vget_high_s16(levels), static_cast<int16_t>(weight));
  }

  uint8x8_t levels() const {
    const int16x8_t carried =
        vuzpq_s16(vreinterpretq_s16_s32(left_), vreinterpretq_s16_s32(right_)).val[1];
    return vqrshrun_n_s16(vaddq_s16(high_, carried), kWeightBits - 16);
  }

 private:
  int16x8_t high_ = vdupq_n_s16(0);
  int32x4_t left_ = vdupq_n_s32(0);
  int32x4_t right_ = left_;
};

// Inlined where `count` is a constant, this unrolls and keeps the weights in registers.
[[gnu::always_inline]] inline void blend_line(const uint8_t* __restrict lines, ptrdiff_t stride,
                                              size_t width, const int32_t* __restrict weights,
                                              int count, uint8_t* __restrict out) {
  for (size_t next = 0; next < width; next += sizeof(uint8x16_t)) {
    const size_t x =
        next < width - sizeof(uint8x16_t) ? next : width - sizeof(uint8x16_t);  // May overlap.
    Sums left;
    Sums right;
    for (int k = 0; k < count; ++k) {
      const uint8x16_t line = vld1q_u8(lines + k * stride + x);
      left.add(vget_low_u8(line), weights[k]);
      right.add(vget_high_u8(line), weights[k]);
    }
    vst1q_u8(out + x, vcombine_u8(left.levels(), right.levels()));
  }
}

}  // namespace

void to_strip(const uint8_t* rows, ptrdiff_t stride, int height, size_t width, uint8_t* strip,
              ptrdiff_t pitch) {
  if (width < kStripColumns) {
    scalar::to_strip(rows, stride, height, width, strip, pitch);
    return;
  }
  for (int y = 0; y < height; y += 8) {
    const uint8_t* row[8];
    for (int i = 0; i < 8; ++i) row[i] = rows + (y + i < height ? y + i : y) * stride;
    for (size_t next = 0; next < width; next += kStripColumns) {
      const size_t x =
          next + kStripColumns <= width ? next : width - kStripColumns;  // May overlap.
      transpose([&](int i) { return row[i] + x; }, strip + x * pitch + y, pitch);
    }
  }
}

void from_strip(const uint8_t* strip, ptrdiff_t pitch, size_t width, uint8_t* rows,
                ptrdiff_t stride) {
  for (int y = 0; y < kStripRows; y += 16) {
    for (size_t x = 0; x < width; x += 8) {
      transpose([&](int i) { return strip + (x + i) * pitch + y; }, rows + y * stride + x, stride);
    }
  }
}

void blend(const uint8_t* lines, ptrdiff_t stride, size_t width, const Filter& filter,
           uint8_t* out) {
  if (width < sizeof(uint8x16_t)) {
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
