#include "kernels/kernels.h"
#include "kernels/lanes.h"

namespace turboloader::simd {

void blur_lines(const uint8_t* lines, int count, size_t width, const BoxWeights& box,
                uint8_t* out) {
  const int radius = box.radius;
  const auto weigh = [inner = box.inner, outer = box.outer](I32 sum, I32 edges) {
    const U32 weighted = as<U32>(sum) * inner + as<U32>(edges) * outer;
    return as<I32>((weighted + (1 << (kBoxWeightBits - 1))) >> kBoxWeightBits);
  };
  for (size_t x = 0; x < width; x += kBytes) {
    const auto at = [&](int y) {
      return widen(load<U8>(lines + least(most(y, 0), count - 1) * width + x));
    };
    Halves<U16> sum{};
    for (int y = -radius; y <= radius; ++y) sum = {sum.low + at(y).low, sum.high + at(y).high};
    Halves<U16> before = at(0);
    for (int y = 0; y < count; ++y) {
      const Halves<U16> after = at(y + radius + 1);
      store(out + y * width + x, narrow(widened(weigh, sum.low, before.low + after.low),
                                        widened(weigh, sum.high, before.high + after.high)));
      before = at(y - radius);
      sum = {sum.low + after.low - before.low, sum.high + after.high - before.high};
    }
  }
}

}  // namespace turboloader::simd
