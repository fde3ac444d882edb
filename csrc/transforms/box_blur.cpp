#include "transforms/box_blur.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <stdexcept>
#include <string>
#include <utility>

namespace turboloader {
namespace {

BoxWeights weights_of(float radius) {
  if (radius >= 0 && radius <= kMaxBoxRadius) {
    constexpr uint32_t kOne = 1 << kBoxWeightBits;
    const auto whole = static_cast<int>(radius);
    const auto inner = static_cast<uint32_t>(kOne / (radius * 2 + 1));
    return {whole, inner, (kOne - (whole * 2 + 1) * inner) / 2};
  }
  throw std::invalid_argument("a box's radius must be between 0 and " +
                              std::to_string(kMaxBoxRadius));
}

}  // namespace

// The formula is from Gwosdek and others, "Theoretical foundations of Gaussian convolution by
// extended box filtering". The precision of each step is Pillow's.
float gaussian_box_radius(float sigma) {
  const float variance = sigma * sigma / kGaussianPasses;
  const auto length = static_cast<float>(std::sqrt(12.0 * variance + 1));
  const auto whole = static_cast<float>(std::floor((length - 1.0) / 2));
  const float part = (2 * whole + 1) * (whole * (whole + 1) - 3 * variance);
  return whole + part / (6 * (variance - (whole + 1) * (whole + 1)));
}

// The horizontal passes work on strips; see "resampling by strips" in kernels/kernels.h.
void BoxBlur::run(const ImageView& image, float radius_x, float radius_y, int passes,
                  uint8_t* out) {
  using Buffers = std::pair<uint8_t*, uint8_t*>;  // The first holds the latest result.
  const auto reserve = [](std::array<Scratch, 2>& both, size_t bytes) {
    return Buffers{both[0].reserve(bytes), both[1].reserve(bytes)};
  };
  const auto blur = [&](Buffers& lines, int count, size_t width, const BoxWeights& box) {
    for (int pass = 0; pass < passes; ++pass, std::swap(lines.first, lines.second)) {
      kernels_.blur_lines(lines.first, count, width, box, lines.second);
    }
  };
  const BoxWeights across = weights_of(radius_x);
  const BoxWeights down = weights_of(radius_y);
  const Size size = image.size;
  const size_t row_bytes = image.row_bytes();
  const auto pitch = round_up<size_t>(row_bytes, kStripRows);
  Buffers strips = reserve(strips_, pitch * kStripRows);
  Buffers rows = reserve(rows_, pitch * round_up(size.height, kStripRows));

  for (int top = 0; top < size.height; top += kStripRows) {
    kernels_.to_strip(image.row(top), image.stride, std::min(size.height - top, kStripRows),
                      row_bytes, strips.first, kStripRows);
    blur(strips, size.width, image.pixel_bytes() * kStripRows, across);
    kernels_.from_strip(strips.first, kStripRows, pitch, rows.first + top * pitch,
                        static_cast<ptrdiff_t>(pitch));
  }
  blur(rows, size.height, pitch, down);
  for (int y = 0; y < size.height; ++y) {
    std::memcpy(out + y * row_bytes, rows.first + y * pitch, row_bytes);
  }
}

}  // namespace turboloader
