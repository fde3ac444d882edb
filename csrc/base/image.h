#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/dtype.h"
#include "base/levels.h"

namespace turboloader {

struct Size {
  int width = 0;
  int height = 0;

  bool operator==(const Size& other) const {
    return width == other.width && height == other.height;
  }
};

inline std::string to_string(Size size) {
  return std::to_string(size.width) + "x" + std::to_string(size.height);
}

struct Rect {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;

  static Rect covering(Size size) { return {0, 0, size.width, size.height}; }
  Size size() const { return {width, height}; }
};

constexpr bool is_pixel_type(DType type) {
  return type == DType::kUint8 || type == DType::kUint16 || type == DType::kInt16 ||
         type == DType::kFloat32;
}

// ImageInfo is what is known of an image before it is decoded.
struct ImageInfo {
  Size size;
  int channels = 0;
  DType dtype = DType::kUint8;
  bool has_alpha = false;  // The last channel is opacity, and not just one more band.

  size_t pixels() const { return static_cast<size_t>(size.width) * size.height; }
  size_t pixel_bytes() const { return channels * size_of(dtype); }
  size_t row_bytes() const { return size.width * pixel_bytes(); }
  size_t bytes() const { return size.height * row_bytes(); }
};

// Borrowed pixels: H,W,C, unless they are planes.
struct ImageView : ImageInfo {
  const uint8_t* data = nullptr;
  ptrdiff_t stride = 0;        // Bytes from one row to the next.
  ptrdiff_t plane_stride = 0;  // Bytes from one channel's plane to the next; 0 if interleaved.

  static ImageView packed(const ImageInfo& info, const uint8_t* data) {
    return {info, data, static_cast<ptrdiff_t>(info.row_bytes())};
  }

  static ImageView planar(const ImageInfo& info, const uint8_t* data) {
    const auto row = static_cast<ptrdiff_t>(info.size.width * size_of(info.dtype));
    return {info, data, row, info.channels > 1 ? row * info.size.height : 0};
  }

  bool is_planar() const { return plane_stride != 0; }
  size_t pixel_step() const { return is_planar() ? size_of(dtype) : pixel_bytes(); }
  size_t channel_step() const { return is_planar() ? plane_stride : size_of(dtype); }
  const uint8_t* row(int y) const { return data + y * stride; }

  ImageView crop(const Rect& rect) const {
    ImageView view = *this;
    view.size = rect.size();
    view.data = row(rect.top) + rect.left * pixel_step();
    return view;
  }
};

}  // namespace turboloader
