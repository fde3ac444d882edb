// Kernels that change the values of uint8 planes, with Pillow's arithmetic.
#pragma once

#include <cstddef>
#include <cstdint>

namespace turboloader {

struct Rgb {
  uint8_t* red;
  uint8_t* green;
  uint8_t* blue;

  // Always inlined, for the reason given in kernels.h.
  [[gnu::always_inline]] friend Rgb operator+(const Rgb& planes, size_t offset) {
    return {planes.red + offset, planes.green + offset, planes.blue + offset};
  }
};

struct Summary {
  uint64_t sum;
  uint8_t least;
  uint8_t most;
};

// Puts the channels of interleaved pixels into planes.
using SplitRgb = void(const uint8_t* pixels, size_t count, Rgb planes);

// out[i] = levels[count - 1 - i]
using Reverse = void(const uint8_t* levels, size_t count, uint8_t* out);

// levels[i] = table[levels[i]]
using LookUp = void(const uint8_t* table, size_t count, uint8_t* levels);

// Inverts the levels above `kept`, which may be -1, and then masks them all. These are the tables
// of inverting, solarising and posterising, at a tenth of the cost of looking them up.
using Fold = void(int kept, uint8_t mask, size_t count, uint8_t* levels);

using Summarize = Summary(const uint8_t* levels, size_t count);

// ITU-R 601 luma, in 16-bit fixed point. `out` may be one of the planes.
using Luma = void(Rgb planes, size_t count, uint8_t* out);

// levels[i] = base[i] + factor * (levels[i] - base[i]) in float32, truncated and clamped.
using Enhance = void(const uint8_t* base, float factor, size_t count, uint8_t* levels);

// The rounded mean of each level, counted five times, and its eight neighbours.
using Smooth = void(const uint8_t* levels, ptrdiff_t stride, size_t count, uint8_t* out);

// Converts to 8-bit hue, saturation and value, adds `shift` to the hue, and converts back.
using ShiftHue = void(uint8_t shift, size_t count, Rgb planes);

// The table of `hue_shortfall`.
extern const uint8_t* const kHueShortfall;

}  // namespace turboloader
