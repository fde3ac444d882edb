// This is the NEON part of lanes.h.
#pragma once

#include <arm_neon.h>

namespace turboloader::simd {

struct F32 {
  float32x4_t lanes;

  friend F32 operator+(F32 a, F32 b) { return {vaddq_f32(a.lanes, b.lanes)}; }
  friend F32 operator-(F32 a, F32 b) { return {vsubq_f32(a.lanes, b.lanes)}; }
  friend F32 operator*(F32 a, F32 b) { return {vmulq_f32(a.lanes, b.lanes)}; }
};

inline F32 all(float value) { return {vdupq_n_f32(value)}; }
inline F32 to_float(I32 v) { return {vcvtq_f32_s32(as<int32x4_t>(v))}; }
inline I32 truncate(F32 v) { return as<I32>(vcvtq_s32_f32(v.lanes)); }

inline Halves<U16> widen(U8 v) {
  const auto bytes = as<uint8x16_t>(v);
  return {as<U16>(vmovl_u8(vget_low_u8(bytes))), as<U16>(vmovl_u8(vget_high_u8(bytes)))};
}

inline Halves<I32> widen(U16 v) {
  const auto shorts = as<uint16x8_t>(v);
  return {as<I32>(vmovl_u16(vget_low_u16(shorts))), as<I32>(vmovl_u16(vget_high_u16(shorts)))};
}

inline U16 narrow(I32 a, I32 b) {
  return as<U16>(vcombine_u16(vqmovun_s32(as<int32x4_t>(a)), vqmovun_s32(as<int32x4_t>(b))));
}

inline U8 narrow(U16 a, U16 b) {
  return as<U8>(vcombine_u8(vqmovn_u16(as<uint16x8_t>(a)), vqmovn_u16(as<uint16x8_t>(b))));
}

inline U8 in_order(U8 v) { return v; }

inline U8 pick(const void* bytes, U8 at) {
  const auto index = as<uint8x16_t>(at);
#ifdef __aarch64__
  return as<U8>(vqtbl1q_u8(load<uint8x16_t>(bytes), index));
#else
  const auto table = load<uint8x8x2_t>(bytes);
  return as<U8>(
      vcombine_u8(vtbl2_u8(table, vget_low_u8(index)), vtbl2_u8(table, vget_high_u8(index))));
#endif
}

inline U8 reversed(U8 v) {
  const uint8x16_t halves = vrev64q_u8(as<uint8x16_t>(v));
  return as<U8>(vextq_u8(halves, halves, 8));
}

inline uint32_t bits_set(U8 v) {
  const U8 weights{1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
  const auto weighted = as<uint8x16_t>(v & weights);
  uint8x8_t sums = vpadd_u8(vget_low_u8(weighted), vget_high_u8(weighted));
  sums = vpadd_u8(sums, sums);
  return vget_lane_u16(vreinterpret_u16_u8(vpadd_u8(sums, sums)), 0);
}

inline U32 spread(const uint8_t* bytes) {
  const uint8x8_t four = vreinterpret_u8_u32(vdup_n_u32(load<uint32_t>(bytes)));
  return as<U32>(vmovl_u16(vget_low_u16(vmovl_u8(four))));
}

inline U16 high_product(U16 v, uint16_t factor) {
  const auto half = [=](uint16x4_t x) { return vshrn_n_u32(vmull_n_u16(x, factor), 16); };
  const auto shorts = as<uint16x8_t>(v);
  return as<U16>(vcombine_u16(half(vget_low_u16(shorts)), half(vget_high_u16(shorts))));
}

// 32-bit NEON cannot divide. The reciprocal is good to 21 bits, and the half leaves room for that.
inline I32 quotient(I32 a, I32 b) {
  const float32x4_t divisor = to_float(b).lanes;
  F32 inverse{vrecpeq_f32(divisor)};
  for (int step = 0; step < 2; ++step) inverse = inverse * F32{vrecpsq_f32(divisor, inverse.lanes)};
  return truncate((to_float(a) + all(0.5F)) * inverse);
}

inline F64x4 to_doubles(uint32_t texel) {
  return __builtin_convertvector(as<I32>((U32{} + texel) >> U32{0, 8, 16, 24} & 255), F64x4);
}

inline uint32_t to_texel(F64x4 v) {
  const I32 levels = least(most(__builtin_convertvector(v, I32), I32{}), I32{} + 255);
  return as<U32>(narrow(narrow(levels, levels), U16{}))[0];
}

inline U32 gather(const void* base, I32 at) {
  const auto word = [=](int i) {
    return load<uint32_t>(static_cast<const uint32_t*>(base) + at[i]);
  };
  return U32{word(0), word(1), word(2), word(3)};
}

// A look-up leaves alone the lanes whose index is past its part of the table.
class ByteTable {
 public:
  explicit ByteTable(const uint8_t* entries) { std::memcpy(parts_, entries, sizeof parts_); }

  U8 operator[](U8 index) const {
    uint8x16_t found{};
    for (const Registers& part : parts_) {
      const auto at = as<uint8x16_t>(index);
#ifdef __aarch64__
      found = vqtbx4q_u8(found, part, at);
#else
      found = vcombine_u8(vtbx4_u8(vget_low_u8(found), part, vget_low_u8(at)),
                          vtbx4_u8(vget_high_u8(found), part, vget_high_u8(at)));
#endif
      index -= uint8_t{sizeof part};
    }
    return as<U8>(found);
  }

 private:
#ifdef __aarch64__
  using Registers = uint8x16x4_t;
#else
  using Registers = uint8x8x4_t;
#endif
  Registers parts_[256 / sizeof(Registers)];
};

inline Channels load_rgb(const uint8_t* pixels) {
  const uint8x16x3_t planes = vld3q_u8(pixels);
  return {as<U8>(planes.val[0]), as<U8>(planes.val[1]), as<U8>(planes.val[2])};
}

}  // namespace turboloader::simd
