// A kernel that undoes PNG's filters.
//
// Note: unfiltering by strips
//
// A filtered byte is the difference from a guess, which is made from the pixels to its left, above
// it, and above the left one. So a row can only be undone one pixel after another. But many rows
// can be undone at once, if each lags one pixel behind the row above it. They are turned into a
// strip (see kernels.h) with that lag. A column of the strip then depends only on earlier columns:
// the left pixel is one pixel back in its own row, the upper one is one pixel back in the row
// before, and the corner is two pixels back in the row before.
#pragma once

#include <cstddef>
#include <cstdint>

namespace turboloader {

enum class PngFilter : uint8_t { kNone, kSub, kUp, kAverage, kPaeth };

// Works in place on `width` columns that lie end to end. `filters` has one for each row, and the
// first is kNone. Before the strip there are 2 * pixel_bytes + 1 columns of zeros.
using Unfilter = void(uint8_t* strip, size_t width, size_t pixel_bytes, const PngFilter* filters);

}  // namespace turboloader
