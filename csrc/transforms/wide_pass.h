#pragma once

#include "base/bytes.h"
#include "transforms/taps.h"

namespace turboloader {

// Runs a pass over uint16, int16 or float32 pixels, in plain loops. Integers are rounded after each
// direction, as uint8 is.
class WidePass {
 public:
  explicit WidePass(const Kernels& kernels) : kernels_(kernels) {}

  // `source` is the part of the input that the taps reach.
  void run(const Pass& pass, const Taps& x, const Taps& y, const ImageView& source, Layout layout,
           uint8_t* out);

 private:
  template <class T>
  void run_as(const Pass& pass, const Taps& x, const Taps& y, const ImageView& source,
              Layout layout, int channel, uint8_t* out);

  Kernels kernels_;
  Scratch rows_;
  Scratch line_;
};

}  // namespace turboloader
