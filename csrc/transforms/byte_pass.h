#pragma once

#include <vector>

#include "base/bytes.h"
#include "transforms/taps.h"

namespace turboloader {

// Runs a pass over uint8 pixels with the SIMD kernels; see "resampling by strips" in kernels.h.
// Each output line goes from the vertical filter to its final place while it is in the L1 cache.
class BytePass {
 public:
  explicit BytePass(const Kernels& kernels) : kernels_(kernels) {}

  // `source` is the part of the input that the taps reach.
  void run(const Pass& pass, const Taps& x, const Taps& y, ImageView source, Layout layout,
           uint8_t* out);

 private:
  struct Line;

  ImageView premultiply(const ImageView& source);
  ImageView filter_columns(const ImageView& source, const Taps& y);
  uint8_t* filter_rows(const ImageView& source, const Taps& x, const Line& line);

  Kernels kernels_;
  Scratch premultiplied_;
  Scratch columns_;
  Scratch strip_;
  Scratch filtered_strip_;
  Scratch rows_;
  Scratch line_;
  std::vector<uint8_t> fill_;
  std::vector<float> mean_;
  std::vector<float> deviation_;
};

}  // namespace turboloader
