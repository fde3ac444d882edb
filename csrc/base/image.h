#pragma once

#include <cstddef>
#include <cstdint>

#include "base/dtype.h"

namespace turboloader {

struct Size {
  int width = 0;
  int height = 0;

  bool operator==(const Size& other) const {
    return width == other.width && height == other.height;
  }
};

struct Rect {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;

  static Rect covering(Size size) { return {0, 0, size.width, size.height}; }
  Size size() const { return {width, height}; }
};

// What is known of an image before its pixels are.
struct ImageInfo {
  Size size;
  int channels = 0;
  DType dtype = DType::kUint8;
  bool has_alpha = false;  // The last channel is opacity, and not just one more band.

  size_t pixel_bytes() const { return channels * size_of(dtype); }
  size_t row_bytes() const { return size.width * pixel_bytes(); }
  size_t bytes() const { return size.height * row_bytes(); }
};

// Borrowed H,W,C pixels.
struct ImageView : ImageInfo {
  const uint8_t* data = nullptr;
  ptrdiff_t stride = 0;  // Bytes from one row to the next.

  static ImageView packed(const ImageInfo& info, const uint8_t* data) {
    return {info, data, static_cast<ptrdiff_t>(info.row_bytes())};
  }

  const uint8_t* row(int y) const { return data + y * stride; }

  ImageView crop(const Rect& rect) const {
    ImageView view = *this;
    view.size = rect.size();
    view.data = row(rect.top) + rect.left * pixel_bytes();
    return view;
  }
};

// a * b / 255, correctly rounded, for two 8-bit values.
constexpr uint8_t multiply_levels(unsigned a, unsigned b) {
  const unsigned product = a * b + 128;
  return static_cast<uint8_t>((product + (product >> 8)) >> 8);
}

}  // namespace turboloader
