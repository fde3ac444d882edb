// Kernels that turn a JPEG's coefficients into pixels, with the arithmetic of libjpeg-turbo on x86.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/color.h"

namespace turboloader {

constexpr size_t kBlockGroup = 4;   // Blocks are transformed in whole groups of so many.
constexpr size_t kLevelGroup = 64;  // The other kernels round their count up to a multiple of this.

// A BlockRow is one row of a component's blocks, among the other blocks of their MCUs. Each block
// has 64 coefficients, in the order of the stream.
struct BlockRow {
  int16_t* first;
  size_t mcu_step;  // This counts coefficients.
  size_t pairs;     // It is 1 if each MCU has two of these blocks side by side, and else 0.

  // Always inlined, for the reason given in kernels.h.
  [[gnu::always_inline]] int16_t* operator[](size_t n) const {
    return first + (n >> pairs) * mcu_step + (n & pairs) * 64;
  }
};

// Dequantises and transforms blocks into eight rows of levels, and leaves zeros in their place.
// `quantization` is in the order of a block's rows.
using TransformBlocks = void(BlockRow blocks, size_t count, const uint16_t* quantization,
                             uint8_t* out, ptrdiff_t stride);

// Doubles a row of `count` chroma samples, with one more sample on each side. `far` is the
// neighbouring row that it is blended with, or null if there is none.
using Upsample = void(const uint8_t* near, const uint8_t* far, size_t count, uint8_t* out);

// Converts planes of Y, Cb and Cr in place.
using YccToRgb = void(Rgb planes, size_t count);

}  // namespace turboloader
