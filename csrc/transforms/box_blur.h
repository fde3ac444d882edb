#pragma once

#include <array>

#include "base/bytes.h"
#include "base/image.h"
#include "kernels/kernels.h"

namespace turboloader {

constexpr int kGaussianPasses = 3;

// Returns the radius of the box whose kGaussianPasses passes are Pillow's `GaussianBlur`.
float gaussian_box_radius(float sigma);

// Blurs as Pillow's `BoxBlur` does.
class BoxBlur {
 public:
  explicit BoxBlur(const Kernels& kernels = active_kernels()) : kernels_(kernels) {}

  // `image` and `out` hold interleaved uint8. Throws std::invalid_argument unless each radius is
  // between 0 and kMaxBoxRadius.
  void run(const ImageView& image, float radius_x, float radius_y, int passes, uint8_t* out);

 private:
  Kernels kernels_;
  std::array<Scratch, 2> strips_;
  std::array<Scratch, 2> rows_;
};

}  // namespace turboloader
