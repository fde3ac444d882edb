#include "codecs/image/color.h"

#include <type_traits>

namespace turboloader {
namespace {

// The channels of a pixel lie `apart` bytes from each other, which is 1 unless they are planes.
template <int kFrom, int kTo>
void convert_row(const uint8_t* in, size_t apart, int width, uint8_t* out) {
  const auto convert = [&](auto pixel_step, auto channel_step) {
    for (int x = 0; x < width; ++x, in += pixel_step, out += kTo) {
      if constexpr (kTo == 1 && kFrom > 1) {
        out[0] = luma_of(in[0], in[channel_step], in[2 * channel_step]);
      } else {
        for (int c = 0; c < kTo; ++c) out[c] = c == 3 ? 255 : in[kFrom == 1 ? 0 : c * channel_step];
      }
    }
  };
  using One = std::integral_constant<size_t, 1>;
  if (apart == 1) {
    convert(std::integral_constant<size_t, kFrom>(), One());
  } else {
    convert(One(), apart);
  }
}

template <int kFrom>
auto row_converter(int to) {
  return to == 1 ? convert_row<kFrom, 1> : to == 3 ? convert_row<kFrom, 3> : convert_row<kFrom, 4>;
}

}  // namespace

ImageView convert_color(ImageView image, ColorMode mode, Scratch& buffer) {
  image.has_alpha = mode == ColorMode::kRgba;
  ImageInfo wanted = image;
  wanted.channels = static_cast<int>(mode);
  if (wanted.channels == image.channels) return image;

  const auto convert = image.channels == 1   ? row_converter<1>(wanted.channels)
                       : image.channels == 3 ? row_converter<3>(wanted.channels)
                                             : row_converter<4>(wanted.channels);
  uint8_t* pixels = buffer.reserve(wanted.bytes());
  for (int y = 0; y < image.size.height; ++y) {
    convert(image.row(y), image.channel_step(), image.size.width, pixels + y * wanted.row_bytes());
  }
  return ImageView::packed(wanted, pixels);
}

void inverted_cmyk_to_rgb(const uint8_t* cmyk, size_t pixels, uint8_t* rgb) {
  for (size_t i = 0; i < pixels; ++i, cmyk += 4, rgb += 3) {
    const uint8_t light = cmyk[3];
    for (int c = 0; c < 3; ++c) rgb[c] = light - multiply_levels(255 - cmyk[c], light);
  }
}

}  // namespace turboloader
