#include "codecs/image/orientation.h"

#include <algorithm>
#include <type_traits>

namespace turboloader {

std::optional<int> exif_orientation(Bytes tiff) {
  constexpr uint32_t kOrientationTag = 0x0112;
  constexpr uint32_t kLongType = 4;
  constexpr uint64_t kEntryBytes = 12;
  const bool big_endian = starts_with(tiff, "MM");
  if (tiff.size() < 8 || !(big_endian || starts_with(tiff, "II"))) return std::nullopt;
  const auto number = [&](uint64_t at, size_t width) {
    return read_integer(tiff.substr(at, width), big_endian);
  };

  const uint64_t directory = number(4, 4);
  if (directory + 2 > tiff.size()) return std::nullopt;
  const uint64_t end =
      std::min<uint64_t>(directory + 2 + number(directory, 2) * kEntryBytes, tiff.size());
  for (uint64_t entry = directory + 2; entry + kEntryBytes <= end; entry += kEntryBytes) {
    if (number(entry, 2) == kOrientationTag) {
      return static_cast<int>(number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2));
    }
  }
  return std::nullopt;
}

std::optional<int> xmp_orientation(Bytes xml) {
  for (const Bytes opening : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
    const size_t at = xml.find(opening);
    if (at != Bytes::npos && at + opening.size() < xml.size())
      return xml[at + opening.size()] - '0';
  }
  return std::nullopt;
}

Orientation::Orientation(int exif)
    : mirror_x_(exif == 2 || exif == 3 || exif == 7 || exif == 8),
      mirror_y_(exif == 3 || exif == 4 || exif == 6 || exif == 7),
      transposed_(exif >= 5 && exif <= 8) {}

Rect Orientation::stored(Rect upright, Size stored_size) const {
  Rect rect =
      transposed_ ? Rect{upright.top, upright.left, upright.height, upright.width} : upright;
  if (mirror_x_) rect.left = stored_size.width - rect.left - rect.width;
  if (mirror_y_) rect.top = stored_size.height - rect.top - rect.height;
  return rect;
}

ImageView Orientation::apply(const ImageView& image, Scratch& buffer) const {
  if (is_upright()) return image;
  ImageInfo turned = image;
  turned.size = upright(image.size);
  uint8_t* const pixels = buffer.reserve(turned.bytes());

  const auto pixel = static_cast<ptrdiff_t>(image.pixel_step());
  const uint8_t* origin = image.row(mirror_y_ ? image.size.height - 1 : 0) +
                          (mirror_x_ ? image.size.width - 1 : 0) * pixel;
  ptrdiff_t across = mirror_x_ ? -pixel : pixel;
  ptrdiff_t down = mirror_y_ ? -image.stride : image.stride;
  if (transposed_) std::swap(across, down);

  // The image is done in narrow bands, so that the rows which a transposition reads stay in the
  // cache.
  constexpr int kBand = 64;
  const ImageView result =
      image.is_planar() ? ImageView::planar(turned, pixels) : ImageView::packed(turned, pixels);
  const auto move_pixels = [&](int plane, auto pixel_bytes) {
    for (int left = 0; left < turned.size.width; left += kBand) {
      const int right = std::min(left + kBand, turned.size.width);
      for (int y = 0; y < turned.size.height; ++y) {
        const uint8_t* in = origin + plane * image.plane_stride + y * down;
        uint8_t* out = pixels + plane * result.plane_stride + y * result.stride;
        for (int x = left; x < right; ++x) {
          for (ptrdiff_t byte = 0; byte < pixel_bytes; ++byte)
            out[x * pixel_bytes + byte] = in[x * across + byte];
        }
      }
    }
  };
  if (pixel > 1) {
    move_pixels(0, pixel);
  } else {
    for (int c = 0; c < image.channels; ++c) move_pixels(c, std::integral_constant<ptrdiff_t, 1>());
  }
  return result;
}

}  // namespace turboloader
