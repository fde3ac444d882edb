#include <cstdlib>

#include "kernels/kernels.h"

namespace turboloader::scalar {
namespace {

int guess(PngFilter filter, int left, int up, int corner) {
  if (filter == PngFilter::kSub) return left;
  if (filter == PngFilter::kUp) return up;
  if (filter == PngFilter::kAverage) return (left + up) / 2;
  const int to_left = std::abs(up - corner);
  const int to_up = std::abs(left - corner);
  const int to_corner = std::abs(left + up - 2 * corner);
  if (to_left <= to_up && to_left <= to_corner) return left;
  return to_up <= to_corner ? up : corner;
}

}  // namespace

void unfilter(uint8_t* strip, size_t width, size_t pixel_bytes, const PngFilter* filters) {
  const auto back = static_cast<ptrdiff_t>(pixel_bytes) * kStripRows;
  for (size_t x = 0; x < width; ++x) {
    for (int y = 0; y < kStripRows; ++y, ++strip) {
      if (filters[y] == PngFilter::kNone) continue;
      *strip += guess(filters[y], strip[-back], strip[-back - 1], strip[-2 * back - 1]);
    }
  }
}

}  // namespace turboloader::scalar
