// Writes PNGs to test with, as the specification describes them.
#pragma once

#include <zlib.h>

#include <string>

#include "codecs/image/png_chunks.h"

namespace turboloader {

inline std::string big_endian(uint32_t value) {
  std::string bytes;
  for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(value >> shift);
  return bytes;
}

inline std::string png_chunk(const char* type, Bytes content) {
  const std::string body = type + std::string(content);
  return big_endian(content.size()) + body + big_endian(crc32_z(0, data_of(body), body.size()));
}

struct PngFormat {
  uint8_t bits;
  uint8_t color_type;
  bool is_interlaced;
};

// `chunks` come before the image data, which is `rows` as they are stored, with their filters.
inline std::string png_of(Size size, PngFormat format, Bytes chunks, Bytes rows) {
  const std::string header = big_endian(size.width) + big_endian(size.height) +
                             static_cast<char>(format.bits) + static_cast<char>(format.color_type) +
                             '\0' + '\0' + static_cast<char>(format.is_interlaced);
  uLongf length = compressBound(rows.size());
  std::string stream(length, '\0');
  compress2(reinterpret_cast<Bytef*>(stream.data()), &length, data_of(rows), rows.size(), 1);
  const Bytes data = Bytes(stream).substr(0, length);
  return std::string(png::kSignature) + png_chunk("IHDR", header) + std::string(chunks) +
         png_chunk("IDAT", data.substr(0, length / 3)) +
         png_chunk("IDAT", data.substr(length / 3)) + png_chunk("IEND", {});
}

}  // namespace turboloader
