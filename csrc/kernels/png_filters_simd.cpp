#include "kernels/kernels.h"
#include "kernels/lanes.h"

namespace turboloader::simd {
namespace {

U8 distance(U8 a, U8 b) { return most(a, b) - least(a, b); }

// The distance to the corner is the sum of the other two if their differences have one sign. It
// then never wins, so 255 can stand for it, and everything fits in a byte.
U8 paeth(U8 left, U8 up, U8 corner) {
  const U8 to_left = distance(up, corner);
  const U8 to_up = distance(left, corner);
  const U8 to_corner = distance(to_left, to_up) | as<U8>((up >= corner) == (left >= corner));
  const U8 other = to_up <= to_corner ? up : corner;
  return to_left <= least(to_up, to_corner) ? left : other;
}

}  // namespace

void unfilter(uint8_t* strip, size_t width, size_t pixel_bytes, const PngFilter* filters) {
  const size_t back = pixel_bytes * kStripRows;
  for (size_t y = 0; y < kStripRows; y += kBytes) {
    const auto rows_with = [all = load<U8>(filters + y)](PngFilter filter) {
      return as<U8>(all == static_cast<uint8_t>(filter));
    };
    const U8 is_sub = rows_with(PngFilter::kSub);
    const U8 is_up = rows_with(PngFilter::kUp);
    const U8 is_average = rows_with(PngFilter::kAverage);
    const U8 is_paeth = rows_with(PngFilter::kPaeth);
    for (size_t x = 0; x < width; ++x) {
      uint8_t* const column = strip + x * kStripRows + y;
      const U8 left = load<U8>(column - back);
      const U8 up = load<U8>(column - back - 1);
      const U8 corner = load<U8>(column - 2 * back - 1);
      const U8 average = (left & up) + ((left ^ up) >> 1);
      const U8 simple = (left & is_sub) | (up & is_up) | (average & is_average);
      store<U8>(column, load<U8>(column) + simple + (paeth(left, up, corner) & is_paeth));
    }
  }
}

}  // namespace turboloader::simd
