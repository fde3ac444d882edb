#include "transforms/warper.h"

#include <algorithm>
#include <limits>
#include <type_traits>
#include <vector>

namespace turboloader {
namespace {

constexpr int kMaxTaps = 4;

// Replaces each colour by `change(colour, alpha)`.
template <class Change>
void apply_alpha(const Planes& image, Change change) {
  const uint8_t* alpha = image.plane(image.channels - 1);
  for (int c = 0; c + 1 < image.channels; ++c) {
    std::transform(alpha, alpha + image.pixels(), image.plane(c), image.plane(c),
                   [&](uint8_t opacity, uint8_t level) { return change(level, opacity); });
  }
}

template <class T>
T truncated(float value) {
  if constexpr (std::is_integral_v<T>) {
    value = std::clamp<float>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
  }
  return static_cast<T>(value);
}

template <int kTaps>
float sample_floats(const float* corner, int stride, float across, float down) {
  return interpolate<kTaps>(down, [&](int y) {
    return interpolate<kTaps>(across, [&](int x) { return corner[y * stride + x]; });
  });
}

}  // namespace

int taps_of(const effects::Warp& warp) {
  if (warp.interpolation == Interpolation::kNearest) return 1;
  return warp.interpolation == Interpolation::kBilinear ? 2 : kMaxTaps;
}

std::optional<NearestPixels> nearest_pixels(const effects::Warp& warp, Size input) {
  const Homography& m = warp.map;
  if (taps_of(warp) > 1 || m[1] != 0 || m[3] != 0 || m[6] != 0 || m[7] != 0) return std::nullopt;
  const auto along = [](double place, double step, size_t count, int length) {
    std::vector<int32_t> pixels(count);
    for (int32_t& pixel : pixels) {
      pixel = place >= 0 && place < length ? static_cast<int>(place) : -1;
      place += step;
    }
    return pixels;
  };
  return NearestPixels{along(m[2] + m[0] * 0.5, m[0], warp.size.width, input.width),
                       along(m[5] + m[4] * 0.5, m[4], warp.size.height, input.height)};
}

// `copy_row(y, to)` gives the image. This adds the margin, and the fill patch below it.
template <class T, class CopyRow>
const T* Warper::lay_out(T fill, CopyRow copy_row) {
  const ptrdiff_t stride = grid_.stride;
  T* const texels = texels_.reserve<T>(grid_.outside + kMaxTaps * stride);
  T* const first = texels + kTexelMargin * stride;
  T* row = first;
  for (int y = 0; y < grid_.height; ++y, row += stride) {
    T* inner = row + kTexelMargin;
    copy_row(y, inner);
    std::fill_n(row, kTexelMargin, inner[0]);
    std::fill_n(inner + grid_.width, kTexelMargin, inner[grid_.width - 1]);
  }
  for (int y = 0; y < kTexelMargin; ++y) {
    std::copy_n(first, stride, texels + y * stride);
    std::copy_n(row - stride, stride, row + y * stride);
  }
  std::fill_n(texels + grid_.outside, kMaxTaps * stride, fill);
  return texels;
}

template <class UseRow>
void Warper::each_row(const effects::Warp& warp, UseRow use) {
  const size_t width = warp.size.width;
  const size_t capacity = round_up(width, kPointGroup);
  auto* const fractions = fractions_.reserve<float>(2 * capacity);
  const SourcePoints points{corners_.reserve<int32_t>(capacity), fractions, fractions + capacity};
  const std::optional<NearestPixels> nearest = nearest_pixels(warp, {grid_.width, grid_.height});
  for (int y = 0; y < warp.size.height; ++y) {
    if (nearest) {
      const int row = nearest->rows[y];
      const int first = (row + kTexelMargin) * grid_.stride + kTexelMargin;
      const auto corner = [=, outside = grid_.outside](int column) {
        return row < 0 || column < 0 ? outside : first + column;
      };
      std::fill(
          std::transform(nearest->columns.begin(), nearest->columns.end(), points.corners, corner),
          points.corners + capacity, grid_.outside);
    } else {
      kernels_.locate(warp.map.data(), y, grid_, width, points);
    }
    use(y * width, points);
  }
}

void Warper::run_on_bytes(const effects::Warp& warp, const Planes& image, const Planes& out) {
  const bool weigh_by_alpha = image.has_alpha && grid_.taps > 1;
  if (weigh_by_alpha) apply_alpha(image, multiply_levels);
  const size_t width = warp.size.width;
  auto* const line = line_.reserve<uint32_t>(round_up(width, kPointGroup));
  for (int first = 0; first < image.channels; first += 4) {
    const int channels = std::min(image.channels - first, 4);
    uint32_t fill = 0;
    for (int c = 0; c < channels; ++c)
      fill |= uint32_t{truncated<uint8_t>(warp.fill[first + c])} << 8 * c;
    const uint32_t* texels = lay_out(fill, [&](size_t y, uint32_t* to) {
      kernels_.pack(image.plane(first) + y * grid_.width, static_cast<ptrdiff_t>(image.pixels()),
                    channels, grid_.width, to);
    });
    const auto store = [&](size_t start) {
      kernels_.unpack(line, width, channels, out.plane(first) + start,
                      static_cast<ptrdiff_t>(out.pixels()));
    };
    if (warp.is_exact && grid_.taps > 1) {
      for (int y = 0; y < warp.size.height; ++y) {
        kernels_.sample_exactly(texels, grid_, warp.map.data(), y, width, line);
        store(y * width);
      }
    } else {
      each_row(warp, [&](size_t start, const SourcePoints& points) {
        kernels_.sample(texels, grid_, channels, points, width, line);
        store(start);
      });
    }
  }
  if (weigh_by_alpha) apply_alpha(out, divide_levels);
}

template <class T>
void Warper::run_on_wide(const effects::Warp& warp, const Planes& image, const Planes& out) {
  const auto filter = grid_.taps == 2 ? sample_floats<2> : sample_floats<4>;
  for (int c = 0; c < image.channels; ++c) {
    const float* values = lay_out(warp.fill[c], [&](size_t y, float* to) {
      std::copy_n(image.plane<T>(c) + y * grid_.width, grid_.width, to);
    });
    each_row(warp, [&](size_t start, const SourcePoints& points) {
      T* row = out.plane<T>(c) + start;
      for (int x = 0; x < warp.size.width; ++x) {
        const float* corner = values + points.corners[x];
        row[x] = truncated<T>(grid_.taps == 1
                                  ? *corner
                                  : filter(corner, grid_.stride, points.across[x], points.down[x]));
      }
    });
  }
}

void Warper::run(const effects::Warp& warp, const Planes& image, const Planes& out) {
  const auto [width, height] = image.size;
  const int stride = width + 2 * kTexelMargin;
  grid_ = {width, height, stride, (height + 2 * kTexelMargin) * stride, taps_of(warp)};
  if (image.dtype == DType::kUint8) {
    run_on_bytes(warp, image, out);
  } else if (image.dtype == DType::kUint16) {
    run_on_wide<uint16_t>(warp, image, out);
  } else if (image.dtype == DType::kInt16) {
    run_on_wide<int16_t>(warp, image, out);
  } else {
    run_on_wide<float>(warp, image, out);
  }
}

}  // namespace turboloader
