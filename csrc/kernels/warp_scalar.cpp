#include <algorithm>

#include "kernels/exact_warp.h"
#include "kernels/kernels.h"

namespace turboloader::scalar {
namespace {

template <int kTaps>
uint32_t sample_one(const uint32_t* corner, int stride, int channels, float across, float down) {
  uint32_t texel = 0;
  for (int shift = 0; shift < 8 * channels; shift += 8) {
    const float level = interpolate<kTaps>(down, [&](int y) {
      return interpolate<kTaps>(
          across, [&](int x) { return static_cast<float>(corner[y * stride + x] >> shift & 255); });
    });
    texel |= static_cast<uint32_t>(std::clamp(static_cast<int>(level), 0, 255)) << shift;
  }
  return texel;
}

template <int kTaps>
void sample_exactly_with(const uint32_t* texels, const TexelGrid& grid, const double* m, int row,
                         size_t count, uint32_t* out) {
  const auto filter = [stride = grid.stride](const uint32_t* corner, double across, double down) {
    uint32_t texel = 0;
    for (int shift = 0; shift < 32; shift += 8) {
      const double level = interpolate_exactly<kTaps>(down, [&](int y) {
        return interpolate_exactly<kTaps>(across, [&](int x) {
          return static_cast<double>(corner[y * stride + x] >> shift & 255);
        });
      });
      texel |= static_cast<uint32_t>(std::clamp(static_cast<int>(level), 0, 255)) << shift;
    }
    return texel;
  };
  sample_row_exactly<kTaps>(texels, grid, m, row, count, out, filter);
}

}  // namespace

void locate(const double* m, int row, const TexelGrid& grid, size_t count,
            const SourcePoints& points) {
  const double offset = kTexelMargin - (grid.taps - 1) / 2.0;
  for (size_t i = 0; i < count; ++i) {
    const double u = static_cast<double>(i) + 0.5;
    const double v = row + 0.5;
    const double w = m[6] * u + m[7] * v + 1;
    const double x = (m[0] * u + m[1] * v + m[2]) / w;
    const double y = (m[3] * u + m[4] * v + m[5]) / w;
    points.corners[i] = grid.outside;
    points.across[i] = points.down[i] = 0;
    if (x >= 0 && x < grid.width && y >= 0 && y < grid.height) {
      const auto column = static_cast<int>(x + offset);
      const auto line = static_cast<int>(y + offset);
      points.corners[i] = line * grid.stride + column;
      points.across[i] = static_cast<float>(x + offset - column);
      points.down[i] = static_cast<float>(y + offset - line);
    }
  }
}

void sample(const uint32_t* texels, const TexelGrid& grid, int channels, const SourcePoints& points,
            size_t count, uint32_t* out) {
  const auto filter = grid.taps == 2 ? sample_one<2> : sample_one<4>;
  for (size_t i = 0; i < count; ++i) {
    const uint32_t* corner = texels + points.corners[i];
    out[i] = grid.taps == 1
                 ? *corner
                 : filter(corner, grid.stride, channels, points.across[i], points.down[i]);
  }
}

void sample_exactly(const uint32_t* texels, const TexelGrid& grid, const double* m, int row,
                    size_t count, uint32_t* out) {
  (grid.taps == 2 ? sample_exactly_with<2> : sample_exactly_with<4>)(texels, grid, m, row, count,
                                                                     out);
}

void pack(const uint8_t* planes, ptrdiff_t plane_stride, int channels, size_t count,
          uint32_t* texels) {
  std::fill_n(texels, count, 0);
  for (int c = 0; c < channels; ++c, planes += plane_stride) {
    for (size_t i = 0; i < count; ++i) texels[i] |= uint32_t{planes[i]} << 8 * c;
  }
}

void unpack(const uint32_t* texels, size_t count, int channels, uint8_t* planes,
            ptrdiff_t plane_stride) {
  for (int c = 0; c < channels; ++c, planes += plane_stride) {
    for (size_t i = 0; i < count; ++i) planes[i] = static_cast<uint8_t>(texels[i] >> 8 * c);
  }
}

}  // namespace turboloader::scalar
