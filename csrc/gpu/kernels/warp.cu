// Samples an image at any places, with the arithmetic of kernels/warp_scalar.cpp.
#include "gpu/kernels/work.cuh"
#include "kernels/interpolate.h"

namespace turboloader::gpu {
namespace {

// The first input of a pixel, and how far the pixel lies past the middle ones.
struct SourcePoint {
  bool is_inside;
  int column;
  int row;
  float across;
  float down;
};

SourcePoint locate(const Work<Warp>& work, const Warp& op, int column, int row) {
  if (op.is_listed) {
    const int x = work[op.columns][column];
    const int y = work[op.rows][row];
    return {x >= 0 && y >= 0, x, y, 0, 0};
  }
  const double* m = op.map;
  const double u = column + 0.5;
  const double v = row + 0.5;
  const double w = m[6] * u + m[7] * v + 1;
  const double x = (m[0] * u + m[1] * v + m[2]) / w;
  const double y = (m[3] * u + m[4] * v + m[5]) / w;
  const bool is_inside = x >= 0 && x < op.in.width && y >= 0 && y < op.in.height;  // NaN is not.
  if (!is_inside) return {};
  const double offset = kTexelMargin - (op.taps - 1) / 2.0;
  column = static_cast<int>(x + offset);
  row = static_cast<int>(y + offset);
  return {true, column - kTexelMargin, row - kTexelMargin, static_cast<float>(x + offset - column),
          static_cast<float>(y + offset - row)};
}

template <int kTaps, class T>
float sample(const Image<const T>& in, const SourcePoint& point, int channel) {
  return interpolate<kTaps>(point.down, [&](int y) {
    return interpolate<kTaps>(point.across, [&](int x) {
      return static_cast<float>(in(clamp(point.column + x, 0, in.width - 1),
                                   clamp(point.row + y, 0, in.height - 1))[channel]);
    });
  });
}

template <class T>
void warp_as(const Work<Warp>& work) {
  const Warp op = *work.op;
  const Image<const T> in = work.input<T>();
  const Image<T> out = work.output<T>();
  work.each_pixel(out, [&](int x, int y) {
    const SourcePoint point = locate(work, op, x, y);
#pragma unroll 1
    for (int c = 0; c < in.channels; ++c) {
      out(x, y)[c] = truncated<T>(!point.is_inside ? work[op.fill][c]
                                  : op.taps == 1   ? sample<1>(in, point, c)
                                  : op.taps == 2   ? sample<2>(in, point, c)
                                                   : sample<4>(in, point, c));
    }
  });
}

}  // namespace

TURBOLOADER_KERNEL(Warp, warp) {
  with_pixel_type(work.op->in.type, [&](auto value) { warp_as<decltype(value)>(work); });
}

}  // namespace turboloader::gpu
