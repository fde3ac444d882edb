// How each kind of field goes through a transform. All kinds take the same crops, flips, resizes
// and warps from the same random draws, which is what keeps a mask lined up with its image.
#pragma once

#include <cstdint>

#include "base/image.h"

namespace turboloader {

struct FieldKind {
  const char* noun;  // Error messages call a sample this.
  // If this is false, a resize or a warp takes the nearest pixel and does not blend neighbours.
  bool interpolates;
  // If this is false, the field skips colour steps, blur, noise, erasing and normalising.
  bool takes_value_steps;
  // Returns whether the field's pixels can have this type and this many channels.
  bool (*accepts)(DType type, uint64_t channels);
};

inline constexpr FieldKind kImageKind{
    "an image",
    /*interpolates=*/true,
    /*takes_value_steps=*/true,
    [](DType type, uint64_t /*channels*/) { return is_pixel_type(type); },
};

// A mask holds class numbers, and a blend of two class numbers would be a third class.
inline constexpr FieldKind kMaskKind{
    "a mask",
    /*interpolates=*/false,
    /*takes_value_steps=*/false,
    [](DType type, uint64_t channels) { return type < DType::kComplex64 && channels == 1; },
};

}  // namespace turboloader
