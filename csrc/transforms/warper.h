#pragma once

#include <optional>
#include <vector>

#include "kernels/kernels.h"
#include "transforms/canvas.h"
#include "transforms/effects.h"

namespace turboloader {

// Along each axis.
int taps_of(const effects::Warp& warp);

// For each column and each row of a warp's output, this has that of its input, or -1 if it lies
// outside.
struct NearestPixels {
  std::vector<int32_t> columns;
  std::vector<int32_t> rows;
};

// Returns the pixels of a warp that only scales and shifts, and takes the nearest pixel. There
// Pillow steps by repeated addition, whose errors decide ties.
std::optional<NearestPixels> nearest_pixels(const effects::Warp& warp, Size input);

// Carries out warps, with the results of Pillow's; see "texels" in kernels/warp.h.
class Warper {
 public:
  explicit Warper(const Kernels& kernels) : kernels_(kernels) {}

  // This may spoil `image`.
  void run(const effects::Warp& warp, const Planes& image, const Planes& out);

 private:
  template <class T, class CopyRow>
  const T* lay_out(T fill, CopyRow copy_row);
  template <class UseRow>
  void each_row(const effects::Warp& warp, UseRow use);

  void run_on_bytes(const effects::Warp& warp, const Planes& image, const Planes& out);
  template <class T>
  void run_on_wide(const effects::Warp& warp, const Planes& image, const Planes& out);

  Kernels kernels_;
  TexelGrid grid_{};
  Scratch texels_;
  Scratch corners_;
  Scratch fractions_;
  Scratch line_;
};

}  // namespace turboloader
