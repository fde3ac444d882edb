// This is the arithmetic of `sample_exactly`, for every instruction set: Pillow's, in its order.
#pragma once

#include "kernels/warp.h"

namespace turboloader {

// Returns the value at `t` between the middle two of `value(0)` to `value(kTaps - 1)`.
template <int kTaps, class Value>
[[gnu::always_inline]] inline auto interpolate_exactly(double t, Value value) {
  const auto a = value(0);
  const auto b = value(1);
  if constexpr (kTaps == 2) {
    return a + (b - a) * t;
  } else {
    const auto c = value(2);
    const auto d = value(3);
    return b + t * ((c - a) + t * ((2 * (a - b) + c - d) + t * (b - a - c + d)));
  }
}

// `filter(corner, across, down)` makes a texel of the kTaps by kTaps that begin at `corner`.
template <int kTaps, class Filter>
[[gnu::always_inline]] inline void sample_row_exactly(const uint32_t* texels, const TexelGrid grid,
                                                      const double* m, int row, size_t count,
                                                      uint32_t* out, Filter filter) {
  const bool divides = m[6] != 0 || m[7] != 0;
  const double v = row + 0.5;
  for (size_t i = 0; i < count; ++i) {
    const double u = static_cast<double>(i) + 0.5;
    double x = m[0] * u + m[1] * v + m[2];
    double y = m[3] * u + m[4] * v + m[5];
    if (divides) {
      x /= m[6] * u + m[7] * v + 1;
      y /= m[6] * u + m[7] * v + 1;
    }
    out[i] = texels[grid.outside];
    if (x >= 0 && x < grid.width && y >= 0 && y < grid.height) {
      const int column = x < 0.5 ? -1 : static_cast<int>(x - 0.5);
      const int line = y < 0.5 ? -1 : static_cast<int>(y - 0.5);
      constexpr int kInset = kTexelMargin - (kTaps / 2 - 1);
      const int corner = (line + kInset) * grid.stride + column + kInset;
      out[i] = filter(texels + corner, x - 0.5 - column, y - 0.5 - line);
    }
  }
}

}  // namespace turboloader
