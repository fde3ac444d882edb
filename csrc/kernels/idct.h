// The inverse DCT of Loeffler, Ligtenberg and Moschytz, in libjpeg's 13-bit fixed point. The GPU's
// kernels include this too.
//
// No valid JPEG overflows it, but a damaged one can. So it wraps round and saturates in the same
// places as libjpeg-turbo's kernels for x86 do, which hold their inputs and some sums in 16 bits.
#pragma once

#include <cstdint>

namespace turboloader {

constexpr int kCosineBits = 13;
constexpr int kSpareBits = 2;  // Kept between the two passes.
constexpr int kColumnShift = kCosineBits - kSpareBits;
constexpr int kRowShift = kCosineBits + kSpareBits + 3;

// A DctLine is computed in 32-bit arithmetic that may wrap round.
struct DctLine {
  uint32_t values[8];

  int descaled(int at, int bits) const {
    return static_cast<int32_t>(values[at] + (1U << (bits - 1))) >> bits;
  }
};

inline DctLine inverse_dct(const int16_t (&in)[8]) {
  const auto times = [](int value, int factor) { return static_cast<uint32_t>(value * factor); };
  const auto narrow = [](int value) -> int { return static_cast<int16_t>(value); };

  const uint32_t sum = times(narrow(in[0] + in[4]), 1 << kCosineBits);
  const uint32_t difference = times(narrow(in[0] - in[4]), 1 << kCosineBits);
  const uint32_t major = times(in[2], 4433 + 6270) + times(in[6], 4433);
  const uint32_t minor = times(in[2], 4433) + times(in[6], 4433 - 15137);
  const uint32_t even[] = {sum + major, difference + minor, difference - minor, sum - major};

  const int a = narrow(in[3] + in[7]);
  const int b = narrow(in[1] + in[5]);
  const uint32_t turned_a = times(a, 9633 - 16069) + times(b, 9633);
  const uint32_t turned_b = times(a, 9633) + times(b, 9633 - 3196);
  const uint32_t odd[] = {times(in[1], 12299 - 7373) + times(in[7], -7373) + turned_b,
                          times(in[3], 25172 - 20995) + times(in[5], -20995) + turned_a,
                          times(in[5], 16819 - 20995) + times(in[3], -20995) + turned_b,
                          times(in[7], 2446 - 7373) + times(in[1], -7373) + turned_a};
  DctLine line;
  for (int i = 0; i < 4; ++i) {
    line.values[i] = even[i] + odd[i];
    line.values[7 - i] = even[i] - odd[i];
  }
  return line;
}

}  // namespace turboloader
