#include <algorithm>
#include <array>

#include "kernels/kernels.h"

namespace turboloader::scalar {

void to_strip(const uint8_t* rows, ptrdiff_t stride, int height, size_t width, uint8_t* strip,
              ptrdiff_t pitch) {
  for (int y = 0; y < height; ++y, rows += stride) {
    for (size_t x = 0; x < width; ++x) strip[x * pitch + y] = rows[x];
  }
}

void from_strip(const uint8_t* strip, ptrdiff_t pitch, size_t width, uint8_t* rows,
                ptrdiff_t stride) {
  for (int y = 0; y < kStripRows; ++y, rows += stride) {
    for (size_t x = 0; x < width; ++x) rows[x] = strip[x * pitch + y];
  }
}

void blend(const uint8_t* lines, ptrdiff_t stride, size_t width, const Filter& filter,
           uint8_t* out) {
  for (size_t i = 0; i < filter.outputs; ++i) {
    const Tap tap = filter.taps[i];
    for (size_t x = 0; x < width; x += kStripRows) {
      const size_t length = std::min<size_t>(width - x, kStripRows);
      std::array<int32_t, kStripRows> sums{};
      for (int k = 0; k < tap.count; ++k) {
        const uint8_t* line = lines + (tap.first + k) * stride + x;
        const int32_t weight = filter.weights[tap.weights + k];
        for (size_t j = 0; j < length; ++j) sums[j] += line[j] * weight;
      }
      for (size_t j = 0; j < length; ++j) {
        const int32_t level = (sums[j] + (1 << (kWeightBits - 1))) >> kWeightBits;
        *out++ = static_cast<uint8_t>(std::clamp(level, 0, 255));
      }
    }
  }
}

}  // namespace turboloader::scalar
