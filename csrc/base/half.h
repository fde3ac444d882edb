// These functions convert between float32 and the two 16-bit float formats. They round to nearest
// even, as the hardware does.
#pragma once

#include <cstdint>
#include <cstring>

namespace turboloader {

inline uint32_t bits_of(float value) {
  uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

inline float float_of(uint32_t bits) {
  float value = 0;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

inline float from_bfloat16(uint16_t half) { return float_of(uint32_t{half} << 16); }

inline float from_float16(uint16_t half) {
  const uint32_t magnitude = (half & 0x7fffU) << 13;
  const float value =
      (half & 0x7c00) == 0x7c00 ? float_of(magnitude | 0x7f800000) : float_of(magnitude) * 0x1p112F;
  return (half & 0x8000) != 0 ? -value : value;
}

// Drops `count` low bits.
inline uint32_t shift_to_nearest_even(uint32_t bits, uint32_t count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

inline uint16_t to_bfloat16(float value) {
  const uint32_t bits = bits_of(value);
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  return static_cast<uint16_t>(is_nan ? 0x7fc0 : shift_to_nearest_even(bits, 16));
}

inline uint16_t to_float16(float value) {
  const uint32_t sign = bits_of(value) >> 16 & 0x8000;
  const uint32_t magnitude = bits_of(value) & 0x7fffffff;
  const int exponent = static_cast<int>(magnitude >> 23) - 127;
  uint32_t half = 0;
  if (exponent > 15) {
    half = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
  } else if (exponent >= -14) {  // A carry out of the fraction lands in the exponent, rightly.
    half = shift_to_nearest_even(magnitude - ((127U - 15) << 23), 13);
  } else if (exponent >= -25) {  // Subnormal.
    half = shift_to_nearest_even((magnitude & 0x7fffff) | 0x800000, -exponent - 1);
  }
  return static_cast<uint16_t>(sign | half);
}

}  // namespace turboloader
