#include <arm_neon.h>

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

// The running sums of 16 bytes.
class Sums {
 public:
  void add(uint8x16_t line, int16_t weight) {
    const int16x8_t low = vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(line)));
    const int16x8_t high = vreinterpretq_s16_u16(vmovl_u8(vget_high_u8(line)));
    a_ = vmlal_n_s16(a_, vget_low_s16(low), weight);
    b_ = vmlal_n_s16(b_, vget_high_s16(low), weight);
    c_ = vmlal_n_s16(c_, vget_low_s16(high), weight);
    d_ = vmlal_n_s16(d_, vget_high_s16(high), weight);
  }

  uint8x16_t levels() const { return vcombine_u8(narrow(a_, b_), narrow(c_, d_)); }

 private:
  static uint8x8_t narrow(int32x4_t a, int32x4_t b) {
    return vqmovn_u16(vcombine_u16(vqrshrun_n_s32(a, kWeightBits), vqrshrun_n_s32(b, kWeightBits)));
  }

  int32x4_t a_ = vdupq_n_s32(0);
  int32x4_t b_ = a_;
  int32x4_t c_ = a_;
  int32x4_t d_ = a_;
};

// Inlined where `count` is a constant, this unrolls and keeps the weights in registers.
[[gnu::always_inline]] inline void blend_line(const uint8_t* __restrict lines, ptrdiff_t stride,
                                              size_t width, const int16_t* __restrict weights,
                                              int count, uint8_t* __restrict out) {
  for (size_t x = 0; x < width; x += sizeof(uint8x16_t)) {
    Sums sums;
    for (int k = 0; k < count; ++k) sums.add(vld1q_u8(lines + k * stride + x), weights[k]);
    vst1q_u8(out + x, sums.levels());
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
  for (size_t i = 0; i < filter.outputs; ++i, out += width) {
    const Tap tap = filter.taps[i];
    const uint8_t* first = lines + tap.first * stride;
    const int16_t* weights = filter.weights + tap.weights;
    if (tap.count == 1 && weights[0] == 1 << kWeightBits) {
      for (size_t x = 0; x < width; x += sizeof(uint8x16_t)) vst1q_u8(out + x, vld1q_u8(first + x));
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
