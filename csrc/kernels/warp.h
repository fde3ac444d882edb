// Kernels that sample an image at any places.
//
// Note: texels
//
// A gather costs the same for one byte as for four. So up to four planes are packed into 32-bit
// *texels*, sampled together, and unpacked. Around the texels lies a margin that repeats the edge,
// and places outside the image are sent to a patch of the fill colour, so sampling has no branch.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/interpolate.h"

namespace turboloader {

// A Homography maps a point in the output to one in the source: (x, y) goes to (m0 x + m1 y + m2,
// m3 x + m4 y + m5) / (m6 x + m7 y + 1), summed in that order, which decides ties. A pixel spans 1,
// and is sampled at its centre.
using Homography = std::array<double, 8>;

struct TexelGrid {
  int width;  // This is the image's width, without the margin.
  int height;
  int stride;
  int outside;  // The corner of the fill patch, which is `taps` texels wide and high.
  int taps;     // Along each axis: 1 is nearest, 2 bilinear and 4 bicubic.
};

// For each output, SourcePoints has the first texel that it reads, and how far it lies past the
// middle ones.
struct SourcePoints {
  int32_t* corners;
  float* across;
  float* down;
};

// These two round `count` up to a multiple of kPointGroup, and their arrays must have that room.
constexpr size_t kPointGroup = 8;
using Locate = void(const double* m, int row, const TexelGrid& grid, size_t count,
                    const SourcePoints& points);

// Interpolates along rows and then down, in float32, and truncates and clamps.
using Sample = void(const uint32_t* texels, const TexelGrid& grid, int channels,
                    const SourcePoints& points, size_t count, uint32_t* out);

// Locates and samples one row with 2 or 4 taps, in double precision. That takes about twice as
// long, and gives Pillow's very bits.
using SampleExactly = void(const uint32_t* texels, const TexelGrid& grid, const double* m, int row,
                           size_t count, uint32_t* out);

// These convert between texels and `channels` planes that lie `plane_stride` apart.
using Pack = void(const uint8_t* planes, ptrdiff_t plane_stride, int channels, size_t count,
                  uint32_t* texels);
using Unpack = void(const uint32_t* texels, size_t count, int channels, uint8_t* planes,
                    ptrdiff_t plane_stride);

}  // namespace turboloader
