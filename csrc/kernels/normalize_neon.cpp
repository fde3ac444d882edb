#include <arm_neon.h>

#include "kernels/kernels.h"

namespace turboloader::simd {
namespace {

constexpr size_t kLanes = 8;

#ifdef __aarch64__
constexpr bool kHasFloat16 = true;

auto divide_by(float32x4_t b) {
  return [=](float32x4_t a) { return vdivq_f32(a, b); };
}
#else
constexpr bool kHasFloat16 = false;  // The conversion is optional on 32-bit ARM.

// Two Newton steps on the reciprocal's estimate: within a few units in the last place.
auto divide_by(float32x4_t b) {
  float32x4_t reciprocal = vrecpeq_f32(b);
  reciprocal = vmulq_f32(reciprocal, vrecpsq_f32(b, reciprocal));
  reciprocal = vmulq_f32(reciprocal, vrecpsq_f32(b, reciprocal));
  return [=](float32x4_t a) { return vmulq_f32(a, reciprocal); };
}
#endif

uint16x4_t to_bfloat16(float32x4_t values) {
  const uint32x4_t bits = vreinterpretq_u32_f32(values);
  const uint32x4_t odd = vandq_u32(vshrq_n_u32(bits, 16), vdupq_n_u32(1));
  return vaddhn_u32(bits, vaddq_u32(odd, vdupq_n_u32(0x7fff)));
}

}  // namespace

void normalize(const uint8_t* levels, const float* mean, const float* deviation, bool is_uniform,
               size_t count, DType type, uint8_t* out) {
  if (count < kLanes || (type == DType::kFloat16 && !kHasFloat16)) {
    scalar::normalize(levels, mean, deviation, is_uniform, count, type, out);
    return;
  }
  const auto unit = [](uint16x4_t four) {
    const float32x4_t level = vcvtq_f32_u32(vmovl_u16(four));
    return vaddq_f32(vmulq_n_f32(level, kLevelHigh), vmulq_n_f32(level, kLevelLow));
  };
  const auto run = [=](auto standardize, auto store) {
    const auto step = [=](size_t i) {
      const uint16x8_t eight = vmovl_u8(vld1_u8(levels + i));
      store(i, standardize(unit(vget_low_u16(eight)), i));
      store(i + 4, standardize(unit(vget_high_u16(eight)), i + 4));
    };
    const size_t last = count - kLanes;
    for (size_t i = 0; i < last; i += kLanes) step(i);
    step(last);  // May overlap.
  };
  const auto varying = [=](float32x4_t v, size_t i) {
    return divide_by(vld1q_f32(deviation + i))(vsubq_f32(v, vld1q_f32(mean + i)));
  };
  const auto uniform = [centre = vld1q_f32(mean), divide = divide_by(vld1q_f32(deviation))](
                           float32x4_t v, size_t /*i*/) { return divide(vsubq_f32(v, centre)); };
  const auto each = [=](auto store) { is_uniform ? run(uniform, store) : run(varying, store); };
  auto* halves = reinterpret_cast<uint16_t*>(out);
  if (type == DType::kFloat32) {
    each([=](size_t i, float32x4_t v) { vst1q_f32(reinterpret_cast<float*>(out) + i, v); });
  } else if (type == DType::kBfloat16) {
    each([=](size_t i, float32x4_t v) { vst1_u16(halves + i, to_bfloat16(v)); });
  } else {
#ifdef __aarch64__
    each([=](size_t i, float32x4_t v) {
      vst1_u16(halves + i, vreinterpret_u16_f16(vcvt_f16_f32(v)));
    });
#endif
  }
}

// Only AArch64 divides exactly, and the scalar code knows how to round a NaN to 16 bits.
void normalize_wide(DType from, const uint8_t* values, size_t count, float mean, float deviation,
                    DType to, uint8_t* out) {
  size_t i = 0;
#ifdef __aarch64__
  for (; i + 4 <= count && to == DType::kFloat32; i += 4) {
    float32x4_t v;
    if (from == DType::kFloat32) {
      v = vreinterpretq_f32_u8(vld1q_u8(values + 4 * i));
    } else if (from == DType::kUint16) {
      v = vcvtq_f32_u32(vmovl_u16(vreinterpret_u16_u8(vld1_u8(values + 2 * i))));
    } else {
      v = vcvtq_f32_s32(vmovl_s16(vreinterpret_s16_u8(vld1_u8(values + 2 * i))));
    }
    v = vdivq_f32(vsubq_f32(v, vdupq_n_f32(mean)), vdupq_n_f32(deviation));
    vst1q_u8(out + 4 * i, vreinterpretq_u8_f32(v));
  }
#endif
  scalar::normalize_wide(from, values + i * (from == DType::kFloat32 ? 4 : 2), count - i, mean,
                         deviation, to, out + 4 * i);
}

}  // namespace turboloader::simd
