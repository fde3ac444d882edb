#include "kernels/exact_warp.h"
#include "kernels/kernels.h"
#include "kernels/lanes.h"

namespace turboloader::simd {
namespace {

// Places need doubles, of which a vector holds half as many.
using F64 [[gnu::vector_size(kBytes)]] = double;
using HalfF32 [[gnu::vector_size(kBytes / 2)]] = float;
using HalfI32 [[gnu::vector_size(kBytes / 2)]] = int32_t;
constexpr size_t kDoubles = kBytes / 8;

template <bool kDivides, bool kFilters>
void locate_as(const double* map, double v, const TexelGrid grid, size_t count,
               const SourcePoints points) {
  const double offset = kTexelMargin - (grid.taps - 1) / 2.0;
  const int outside_row = grid.outside / grid.stride;
  const F64 outside_x = F64{} + static_cast<double>(grid.outside % grid.stride);
  const F64 outside_y = F64{} + static_cast<double>(outside_row);
  double m[8];  // A copy, which no store can be taken to change.
  std::memcpy(m, map, sizeof m);
  F64 u{};
  for (size_t lane = 0; lane < kDoubles; ++lane) u[lane] = static_cast<double>(lane) + 0.5;

  for (size_t i = 0; i < count; i += kDoubles, u += double{kDoubles}) {
    F64 x = m[0] * u + m[1] * v + m[2];
    F64 y = m[3] * u + m[4] * v + m[5];
    if constexpr (kDivides) {
      x /= m[6] * u + m[7] * v + 1;
      y /= m[6] * u + m[7] * v + 1;
    }
    const auto inside = (x >= 0) & (x < static_cast<double>(grid.width)) & (y >= 0) &
                        (y < static_cast<double>(grid.height));
    x = inside ? x + offset : outside_x;
    y = inside ? y + offset : outside_y;
    const auto column = __builtin_convertvector(x, HalfI32);
    const auto row = __builtin_convertvector(y, HalfI32);
    store(points.corners + i, row * grid.stride + column);
    if constexpr (kFilters) {
      const auto past = [](F64 place, HalfI32 whole) {
        F64 start;
        for (size_t lane = 0; lane < kDoubles; ++lane) start[lane] = whole[lane];
        return __builtin_convertvector(place - start, HalfF32);
      };
      store(points.across + i, past(x, column));
      store(points.down + i, past(y, row));
    }
  }
}

template <int kTaps>
U32 filter(const uint32_t* texels, int stride, int channels, I32 corners, F32 across, F32 down) {
  U32 near[kTaps][kTaps];
  for (int y = 0; y < kTaps; ++y) {
    for (int x = 0; x < kTaps; ++x) near[y][x] = gather(texels + y * stride + x, corners);
  }
  U32 texel{};
  for (int shift = 0; shift < 8 * channels; shift += 8) {
    const F32 level = interpolate<kTaps>(down, [&](int y) {
      return interpolate<kTaps>(
          across, [&](int x) { return to_float(as<I32>(near[y][x] >> shift & 255)); });
    });
    texel |= as<U32>(least(most(truncate(level), I32{}), I32{} + 255)) << shift;
  }
  return texel;
}

// One vector holds the four channels of a texel.
template <int kTaps>
void sample_exactly_with(const uint32_t* texels, const TexelGrid& grid, const double* m, int row,
                         size_t count, uint32_t* out) {
  const auto filter = [stride = grid.stride](const uint32_t* corner, double across, double down) {
    return to_texel(interpolate_exactly<kTaps>(down, [&](int y) {
      return interpolate_exactly<kTaps>(across,
                                        [&](int x) { return to_doubles(corner[y * stride + x]); });
    }));
  };
  sample_row_exactly<kTaps>(texels, grid, m, row, count, out, filter);
}

}  // namespace

void locate(const double* m, int row, const TexelGrid& grid, size_t count,
            const SourcePoints& points) {
  const size_t padded = (count + kWords - 1) / kWords * kWords;  // What `sample` will read.
  if (m[6] != 0 || m[7] != 0) {
    locate_as<true, true>(m, row + 0.5, grid, padded, points);
  } else if (grid.taps > 1) {
    locate_as<false, true>(m, row + 0.5, grid, padded, points);
  } else {
    locate_as<false, false>(m, row + 0.5, grid, padded, points);
  }
}

void sample(const uint32_t* texels, const TexelGrid& grid, int channels, const SourcePoints& points,
            size_t count, uint32_t* out) {
  const auto each = [&, from = points](auto texel_at) {
    for (size_t i = 0; i < count; i += kWords) {
      store(out + i, texel_at(load<I32>(from.corners + i), from.across + i, from.down + i));
    }
  };
  const int stride = grid.stride;
  if (grid.taps == 1) {
    each([=](I32 corners, const float*, const float*) { return gather(texels, corners); });
  } else {
    const auto apply = grid.taps == 2 ? filter<2> : filter<4>;
    each([=](I32 corners, const float* across, const float* down) {
      return apply(texels, stride, channels, corners, load<F32>(across), load<F32>(down));
    });
  }
}

void sample_exactly(const uint32_t* texels, const TexelGrid& grid, const double* m, int row,
                    size_t count, uint32_t* out) {
  (grid.taps == 2 ? sample_exactly_with<2> : sample_exactly_with<4>)(texels, grid, m, row, count,
                                                                     out);
}

void pack(const uint8_t* planes, ptrdiff_t plane_stride, int channels, size_t count,
          uint32_t* texels) {
  size_t i = 0;
  for (; i + kWords <= count; i += kWords) {
    U32 packed = spread(planes + i);
    if (channels > 1) packed |= spread(planes + plane_stride + i) << 8;
    if (channels > 2) packed |= spread(planes + 2 * plane_stride + i) << 16;
    if (channels > 3) packed |= spread(planes + 3 * plane_stride + i) << 24;
    store(texels + i, packed);
  }
  scalar::pack(planes + i, plane_stride, channels, count - i, texels + i);
}

void unpack(const uint32_t* texels, size_t count, int channels, uint8_t* planes,
            ptrdiff_t plane_stride) {
  size_t i = 0;
  for (; i + kBytes <= count; i += kBytes) {
    for (int c = 0; c < channels; ++c) {
      const auto part = [&](size_t n) {
        return as<I32>(load<U32>(texels + i + n * kWords) >> 8 * c & 255);
      };
      store(planes + c * plane_stride + i,
            in_order(narrow(narrow(part(0), part(1)), narrow(part(2), part(3)))));
    }
  }
  scalar::unpack(texels + i, count - i, channels, planes + i, plane_stride);
}

}  // namespace turboloader::simd
