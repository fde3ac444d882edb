#include <algorithm>

#include "kernels/kernels.h"

namespace turboloader::scalar {

void blur_lines(const uint8_t* lines, int count, size_t width, const BoxWeights& box,
                uint8_t* out) {
  for (size_t x = 0; x < width; ++x) {
    const auto at = [&](int y) { return uint32_t{lines[std::clamp(y, 0, count - 1) * width + x]}; };
    uint32_t sum = 0;
    for (int y = -box.radius; y <= box.radius; ++y) sum += at(y);
    for (int y = 0; y < count; ++y) {
      const uint32_t after = at(y + box.radius + 1);
      const uint32_t weighted = sum * box.inner + (at(y - box.radius - 1) + after) * box.outer;
      out[y * width + x] = (weighted + (1 << (kBoxWeightBits - 1))) >> kBoxWeightBits;
      sum += after - at(y - box.radius);
    }
  }
}

}  // namespace turboloader::scalar
