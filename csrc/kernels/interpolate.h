// This is a warp's arithmetic, which the GPU's kernels include too.
#pragma once

namespace turboloader {

// Places are counted from this far outside the image, which decides how they round.
constexpr int kTexelMargin = 2;

// The value at `t` between the middle two of `value(0)` to `value(kTaps - 1)`. The cubic is Keys'
// with a = -1, which is the one that Pillow warps with. T is float, or a vector of them.
template <int kTaps, class T, class Value>
[[gnu::always_inline]] inline T interpolate(T t, Value value) {
  const T a = value(0);
  if constexpr (kTaps == 1) {
    return a;
  } else if constexpr (kTaps == 2) {
    return a + (value(1) - a) * t;
  } else {
    const T b = value(1);
    const T c = value(2);
    const T cubic = (b - a) + (value(3) - c);
    return b + t * ((c - a) + t * ((a - b) - cubic + t * cubic));
  }
}

}  // namespace turboloader
