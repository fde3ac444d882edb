#pragma once

#include <array>

#include "base/bytes.h"
#include "base/image.h"
#include "kernels/color.h"

namespace turboloader {

// Planes holds an image between two steps, as planes that lie end to end.
struct Planes : ImageInfo {
  uint8_t* data = nullptr;

  template <class T = uint8_t>
  T* plane(int channel) const {
    return reinterpret_cast<T*>(data) + channel * pixels();
  }
  Rgb rgb() const { return {plane(0), plane(1), plane(2)}; }
};

// Memory for those images: a step reads the last one while it writes the next.
class Canvas {
 public:
  // The last of `count` images is to be made in `out`.
  void begin(size_t count, uint8_t* out) {
    left_ = count;
    out_ = out;
  }

  // Invalidates the one before the last.
  Planes next(const ImageInfo& info) {
    --left_;
    return {info, left_ == 0 ? out_ : buffers_[left_ % 2].reserve(info.bytes())};
  }

 private:
  std::array<Scratch, 2> buffers_;
  size_t left_ = 0;
  uint8_t* out_ = nullptr;
};

}  // namespace turboloader
