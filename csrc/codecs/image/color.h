// Conversions between colour modes, with the results of Pillow's.
#pragma once

#include "codecs/image/image_codec.h"

namespace turboloader {

// Converts a grey, RGB or RGBA image. The result is `image` itself, or lives in `buffer`.
ImageView convert_color(ImageView image, ColorMode mode, Scratch& buffer);

// Converts CMYK as JPEG stores it, where 255 is no ink. `rgb` may be the same memory as `cmyk`.
void inverted_cmyk_to_rgb(const uint8_t* cmyk, size_t pixels, uint8_t* rgb);

}  // namespace turboloader
