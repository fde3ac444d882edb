#pragma once

#include "kernels/kernels.h"
#include "transforms/canvas.h"
#include "transforms/effects.h"

namespace turboloader {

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
