#include "codecs/image/jpeg_pixels.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace turboloader::jpeg {
namespace {

constexpr int kBlock = 8;

}  // namespace

Rect window_around(const Rect& region, Size mcu_size, Size mcus) {
  const auto cover = [](int begin, int length, int mcu, int count) {
    const int margin = mcu > kBlock ? 1 : 0;
    const int first = std::max(begin - margin, 0) / mcu;
    return std::pair{first, std::min(divide_up(begin + length + margin, mcu), count) - first};
  };
  const auto [left, width] = cover(region.left, region.width, mcu_size.width, mcus.width);
  const auto [top, height] = cover(region.top, region.height, mcu_size.height, mcus.height);
  return {left, top, width, height};
}

Reconstructor::Reconstructor(const Frame& frame, const Rect& region, bool wants_color,
                             Scratch& buffer)
    : frame_(frame),
      window_(window_around(region, frame.mcu_size(), frame.mcus())),
      region_{region.left - window_.left * frame.mcu_size().width,
              region.top - window_.top * frame.mcu_size().height, region.width, region.height},
      channels_(wants_color ? 3 : frame.components),
      // An odd number of cache lines keeps the rows of a strip out of each other's cache sets.
      pitch_((divide_up<ptrdiff_t>(ptrdiff_t{window_.width} * frame.mcu_size().width, kLevelGroup) |
              1) *
             ptrdiff_t{kLevelGroup}),
      plane_bytes_(pitch_ * window_.height * frame.mcu_size().height),
      planes_(buffer.reserve(plane_bytes_ * (is_subsampled() ? 5 : channels_) + kLevelGroup)) {}

void Reconstructor::add_row(Block* mcus) {
  const size_t step = 64 * frame_.mcu_blocks();
  const auto transform = [&](int component, size_t block, size_t across, uint8_t* out) {
    kernels_.transform_blocks({mcus[block], step, across - 1}, window_.width * across,
                              frame_.quantization[component].data(), out, pitch_);
  };
  const auto [across, down] = frame_.luma_blocks;
  for (int y = 0; y < down; ++y) {
    transform(0, static_cast<size_t>(y) * across, across,
              plane(0) + pitch_ * kBlock * (rows_ * down + y));
  }
  for (int c = 1; c < frame_.components; ++c) {
    transform(c, frame_.first_block(c), 1,
              plane(is_subsampled() ? c + 2 : c) + pitch_ * kBlock * rows_);
  }
  ++rows_;
}

// The image's last samples repeat beyond its edge, and not those that pad its last blocks.
void Reconstructor::upsample_chroma(int top, int bottom) {
  const int down = frame_.luma_blocks.height;
  const int columns =
      std::min(window_.width * kBlock, divide_up(frame_.size.width, 2) - window_.left * kBlock);
  const int rows =
      std::min(window_.height * kBlock, divide_up(frame_.size.height, down) - window_.top * kBlock);
  for (int c = 1; c < 3; ++c) {
    const auto row = [&](int y) { return plane(c + 2) + pitch_ * std::clamp(y, 0, rows - 1); };
    for (int y = 0; y < rows; ++y) {
      row(y)[-1] = row(y)[0];
      row(y)[columns] = row(y)[columns - 1];
    }
    for (int y = top; y < bottom; ++y) {
      const uint8_t* far = down == 1 ? nullptr : row(y / 2 + (y % 2 == 0 ? -1 : 1));
      kernels_.upsample(row(y / down), far, columns, plane(c) + pitch_ * y);
    }
  }
}

ImageView Reconstructor::finish() {
  const int bottom = region_.top + region_.height;
  const ptrdiff_t first = pitch_ * region_.top;
  const size_t count = pitch_ * region_.height;
  if (frame_.components == 1) {
    for (int c = 1; c < channels_; ++c) std::memcpy(plane(c) + first, plane(0) + first, count);
  } else {
    if (is_subsampled()) upsample_chroma(region_.top, bottom);
    kernels_.ycc_to_rgb(Rgb{plane(0), plane(1), plane(2)} + first, count);
  }
  const ImageView window{{{}, channels_}, planes_, pitch_, channels_ > 1 ? plane_bytes_ : 0};
  return window.crop(region_);
}

}  // namespace turboloader::jpeg
