// The hot loops, once per instruction set. The scalar ones define the results: the others give the
// same bits (but for `normalize` on 32-bit ARM, which has no vector division).
//
// Note: resampling by strips
//
// Filtering down a column suits SIMD: neighbouring bytes share one weight. Filtering along a row
// does not. So the horizontal pass turns 32 rows on their side, into a *strip* in which the 32
// bytes that were above each other lie together; filters that strip with the same `blend` as the
// vertical pass; and turns it back. One kernel then serves any number of taps and channels, and
// splitting the channels into planes costs nothing: it is a stride on the way back.
//
// Note: 22-bit weights from 16-bit multiplications
//
// The weights are Pillow's, and are too wide for the fast multiplications. So the SIMD kernels
// split each into `high * 65536 + low`, where `low` is a signed 16-bit number and `high` fits in a
// signed byte. A level depends only on the upper half of its 32-bit sum. That half is the sum of
// the products with `high`, which takes only 16 bits, plus the upper half of the sum of the
// products with `low`. Either sum may wrap around, since their total does not.
//
// The files of an instruction set are compiled with flags that the CPU may lack. They must not
// call inline functions of other headers, whose one surviving copy could be theirs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "base/dtype.h"
#include "kernels/box_blur.h"
#include "kernels/color.h"
#include "kernels/jpeg.h"
#include "kernels/noise.h"
#include "kernels/png_filters.h"
#include "kernels/unstuff.h"
#include "kernels/warp.h"
#include "kernels/zigzag.h"

namespace turboloader {

constexpr int kStripRows = 32;
constexpr int kStripColumns = 16;
constexpr int kWeightBits = 22;

// A Tap is one output of a filter, a weighted sum of `count` consecutive inputs. No inputs give
// zero.
struct Tap {
  int32_t first;
  int32_t count;
  int32_t weights;  // Its weights begin here.
};

struct Filter {
  const Tap* taps;
  size_t outputs;
  // These are fixed point, with kWeightBits after the point. The magnitudes of a tap's weights add
  // up to less than two.
  const int32_t* weights;
};

// strip[x * pitch + y] = rows[y * stride + x], for y < height <= 32 and x < width.
// The strip's bytes for y >= height are unspecified.
using ToStrip = void(const uint8_t* rows, ptrdiff_t stride, int height, size_t width,
                     uint8_t* strip, ptrdiff_t pitch);

// rows[y * stride + x] = strip[x * pitch + y], for y < 32 and x < width, a multiple of 16.
using FromStrip = void(const uint8_t* strip, ptrdiff_t pitch, size_t width, uint8_t* rows,
                       ptrdiff_t stride);

// Filters across lines that lie `stride` apart, and writes the resulting lines end to end,
// rounded and clamped. `width` counts the bytes in a line.
using Blend = void(const uint8_t* lines, ptrdiff_t stride, size_t width, const Filter& filter,
                   uint8_t* out);

// out[i] = (levels[i] / 255 - mean[i]) / deviation[i], each operation rounded to float32, as
// torchvision does it. The result is stored as `type`, a float type. `is_uniform` promises that
// all means are equal, and all deviations, which saves much where there is no vector division.
using Normalize = void(const uint8_t* levels, const float* mean, const float* deviation,
                       bool is_uniform, size_t count, DType type, uint8_t* out);

// out[i] = (values[i] - mean) / deviation in float32, stored as `to`, a float type. `from` is
// uint16, int16 or float32. The two arrays may be the same if their types are.
using NormalizeWide = void(DType from, const uint8_t* values, size_t count, float mean,
                           float deviation, DType to, uint8_t* out);

// x * kLevelHigh + x * kLevelLow equals x / 255.0f for every level, without the division.
constexpr float kLevelHigh = 0x1.01p-8F;
constexpr float kLevelLow = 0x1.010102p-24F;

// Every kernel, by its type and its name.
#define TURBOLOADER_KERNELS(X)         \
  X(ToStrip, to_strip)                 \
  X(FromStrip, from_strip)             \
  X(Blend, blend)                      \
  X(Normalize, normalize)              \
  X(NormalizeWide, normalize_wide)     \
  X(SplitRgb, split_rgb)               \
  X(Reverse, reverse)                  \
  X(LookUp, look_up)                   \
  X(Fold, fold)                        \
  X(Summarize, summarize)              \
  X(Luma, luma)                        \
  X(Enhance, enhance)                  \
  X(Smooth, smooth)                    \
  X(ShiftHue, shift_hue)               \
  X(Locate, locate)                    \
  X(Sample, sample)                    \
  X(SampleExactly, sample_exactly)     \
  X(BlurLines, blur_lines)             \
  X(Pack, pack)                        \
  X(Unpack, unpack)                    \
  X(Unstuff, unstuff)                  \
  X(TransformBlocks, transform_blocks) \
  X(Upsample, upsample)                \
  X(YccToRgb, ycc_to_rgb)              \
  X(Unzigzag, unzigzag)                \
  X(Unfilter, unfilter)                \
  X(Normals, normals)

// These gain from AVX-512. A CPU that has it runs the others with AVX2.
#define TURBOLOADER_AVX512_KERNELS(X)  \
  X(Blend, blend)                      \
  X(Unstuff, unstuff)                  \
  X(TransformBlocks, transform_blocks) \
  X(Upsample, upsample)                \
  X(YccToRgb, ycc_to_rgb)

#define TURBOLOADER_POINTER(Type, name) std::add_pointer_t<Type> name;
#define TURBOLOADER_FUNCTION(Type, name) Type name;

struct Kernels {
  const char* name;
  TURBOLOADER_KERNELS(TURBOLOADER_POINTER)
};

// Returns the kernels that this CPU can run, from the reference to the fastest.
std::vector<Kernels> supported_kernels();

// The fastest, or what TURBOLOADER_SIMD names. Throws std::invalid_argument for any other name.
const Kernels& active_kernels();

namespace scalar {
TURBOLOADER_KERNELS(TURBOLOADER_FUNCTION)
}

namespace simd {  // AVX2 or NEON, whichever this build is for.
TURBOLOADER_KERNELS(TURBOLOADER_FUNCTION)
}

namespace avx512 {
TURBOLOADER_AVX512_KERNELS(TURBOLOADER_FUNCTION)
}

}  // namespace turboloader
