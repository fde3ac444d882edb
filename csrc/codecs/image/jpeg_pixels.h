// Turns the coefficients of the common kinds of JPEG into the very pixels that libjpeg-turbo gives.
#pragma once

#include <array>

#include "base/bytes.h"
#include "base/image.h"
#include "kernels/kernels.h"

namespace turboloader::jpeg {

using Block = int16_t[64];

// Returns the MCUs around a region. Where chroma is interpolated, that takes one more pixel on each
// side.
Rect window_around(const Rect& region, Size mcu_size, Size mcus);

// A Frame describes a grey image, or one in YCbCr with 4:4:4, 4:2:2 or 4:2:0 sampling. An MCU has
// its blocks of luma row by row, and then one block for each other component.
struct Frame {
  Size size;
  int components;
  Size luma_blocks;  // These are in one MCU.
  std::array<std::array<uint16_t, 64>, 3> quantization;

  Size mcu_size() const { return {8 * luma_blocks.width, 8 * luma_blocks.height}; }
  Size mcus() const {
    return {divide_up(size.width, mcu_size().width), divide_up(size.height, mcu_size().height)};
  }
  size_t first_block(int component) const {
    return component == 0 ? 0 : luma_blocks.width * luma_blocks.height + component - 1;
  }
  size_t mcu_blocks() const { return first_block(components); }
};

// Makes the pixels of a region from the rows of MCUs around it.
class Reconstructor {
 public:
  Reconstructor(const Frame& frame, const Rect& region, bool wants_color, Scratch& buffer);

  const Rect& window() const { return window_; }

  // Takes the window's next row, and leaves zeros in its place. The row is read in whole groups of
  // kBlockGroup MCUs.
  void add_row(Block* mcus);

  // Returns planes of red, green and blue, or one of grey.
  ImageView finish();

 private:
  uint8_t* plane(int number) const { return planes_ + number * plane_bytes_; }
  bool is_subsampled() const { return frame_.luma_blocks.width > 1; }
  void upsample_chroma(int top, int bottom);

  const Kernels& kernels_ = active_kernels();
  const Frame& frame_;
  Rect window_;
  Rect region_;  // This is counted from the window's corner.
  int channels_;
  ptrdiff_t pitch_;
  ptrdiff_t plane_bytes_;
  uint8_t* planes_;  // Those of the result come first, and then two for subsampled chroma.
  int rows_ = 0;
};

}  // namespace turboloader::jpeg
