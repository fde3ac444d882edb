#pragma once

#include <optional>

#include "base/bytes.h"
#include "base/image.h"

namespace turboloader {

// The orientation in an EXIF block, from its TIFF header on. Damaged metadata has none.
std::optional<int> exif_orientation(Bytes tiff);

std::optional<int> xmp_orientation(Bytes xml);

// An Orientation turns stored pixels upright. It mirrors them as needed, and then may transpose
// them.
class Orientation {
 public:
  explicit Orientation(int exif);

  bool is_upright() const { return !mirror_x_ && !mirror_y_ && !transposed_; }

  Size upright(Size stored) const {
    return transposed_ ? Size{stored.height, stored.width} : stored;
  }

  // Returns where a region of the upright image lies in the stored one.
  Rect stored(Rect upright, Size stored_size) const;

  // The result is `image` itself, or lives in `buffer`.
  ImageView apply(const ImageView& image, Scratch& buffer) const;

 private:
  bool mirror_x_;
  bool mirror_y_;
  bool transposed_;
};

}  // namespace turboloader
