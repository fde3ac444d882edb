// Reads the chunks of a PNG. Anything irregular throws Undecodable.
#pragma once

#include "base/bytes.h"
#include "base/image.h"

namespace turboloader::png {

constexpr Bytes kSignature = "\x89PNG\r\n\x1a\n";

// A Header holds what comes before the image data.
struct Header {
  static Header read(Bytes file);

  bool is_grey() const { return channels == 1 && palette.empty(); }

  Size size;
  int channels = 0;  // Two are grey and opacity. Palette indices are one.
  int bits = 0;      // These are in one channel.
  bool is_interlaced = false;
  Bytes palette;       // It has red, green and blue for each index, and is empty without indices.
  Bytes transparency;  // These are the palette's opacities, or else the one transparent colour.
  Bytes rest;          // The file goes on with the first chunk of image data.
};

// Joins the chunks of image data into one zlib stream, and checks the file from there to its end.
Bytes read_image_data(const Header& header, Scratch& buffer);

bool has_exif_or_xmp(Bytes file);

}  // namespace turboloader::png
