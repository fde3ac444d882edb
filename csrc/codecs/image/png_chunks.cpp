#include "codecs/image/png_chunks.h"

#include <algorithm>
#include <array>

#include "codecs/bytes/byte_codec.h"
#include "codecs/image/image_codec.h"

namespace turboloader::png {
namespace {

using namespace std::string_view_literals;

constexpr int kPaletteType = 3;

struct Chunk {
  Bytes type;
  Bytes content;

  bool is_ancillary() const { return type[0] >= 'a'; }
};

void require(bool holds, const char* problem) {
  if (!holds) throw Undecodable(problem);
}

// Image data has a checksum of its own, so like Pillow we pass over the CRC of its chunks.
Chunk take_chunk(Bytes& rest) {
  constexpr size_t kFrame = 12;  // The length and the type come before, and the CRC after.
  const size_t length = read_integer(rest.substr(0, 4));
  require(rest.size() >= kFrame && length <= rest.size() - kFrame, "the file is truncated");
  const Chunk chunk{rest.substr(4, 4), rest.substr(8, length)};
  const auto is_letter = [](char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; };
  require(std::all_of(chunk.type.begin(), chunk.type.end(), is_letter) &&
              (chunk.type == "IDAT" ||
               crc32_of(rest.substr(4, 4 + length)) == read_integer(rest.substr(8 + length, 4))),
          "a chunk is damaged");
  rest.remove_prefix(kFrame + length);
  return chunk;
}

bool is_next(Bytes type, Bytes rest) { return rest.size() >= 8 && rest.substr(4, 4) == type; }

// Returns the colour type.
int read_first_chunk(const Chunk& chunk, Header& header) {
  constexpr uint32_t kMaxSide = 1'000'000;
  constexpr std::array kChannels{1, 0, 3, 1, 2, 0, 4};
  require(chunk.type == "IHDR" && chunk.content.size() == 13, "its header is damaged");
  const uint32_t width = read_integer(chunk.content.substr(0, 4));
  const uint32_t height = read_integer(chunk.content.substr(4, 4));
  const auto [bits, color_type, compression, filtering, interlacing] =
      load<std::array<uint8_t, 5>>(data_of(chunk.content) + 8);
  const int channels = color_type < kChannels.size() ? kChannels[color_type] : 0;
  const bool has_such_bits = bits == 8 || (bits == 16 && color_type != kPaletteType) ||
                             (channels == 1 && (bits == 1 || bits == 2 || bits == 4));
  require(channels > 0 && has_such_bits && compression == 0 && filtering == 0 && interlacing <= 1,
          "its header is invalid");
  require(std::min(width, height) > 0 && std::max(width, height) <= kMaxSide,
          "its size is out of range");
  header.size = {static_cast<int>(width), static_cast<int>(height)};
  header.channels = channels;
  header.bits = bits;
  header.is_interlaced = interlacing == 1;
  return color_type;
}

}  // namespace

Header Header::read(Bytes file) {
  Header header;
  Bytes& rest = header.rest = file.substr(kSignature.size());
  const bool has_indices = read_first_chunk(take_chunk(rest), header) == kPaletteType;
  while (!is_next("IDAT", rest)) {
    const Chunk chunk = take_chunk(rest);
    const size_t length = chunk.content.size();
    if (chunk.type == "PLTE") {  // Without indices it only suggests colours for a display.
      require(header.palette.empty() && length % 3 == 0 && length / 3 <= 256,
              "its palette is invalid");
      if (has_indices) header.palette = chunk.content;
    } else if (chunk.type == "tRNS") {
      require(has_indices ? length <= header.palette.size() / 3
                          : length >= size_t{2} * header.channels || header.channels % 2 == 0,
              "its transparency is invalid");
      if (header.channels % 2 == 1) header.transparency = chunk.content;
    } else {
      require(chunk.is_ancillary(), "a chunk is unknown or out of place");
    }
  }
  require(!has_indices || !header.palette.empty(), "it has no palette");
  return header;
}

Bytes read_image_data(const Header& header, Scratch& buffer) {
  Bytes rest = header.rest;
  uint8_t* const start = buffer.reserve(rest.size());
  uint8_t* end = start;
  while (is_next("IDAT", rest)) {
    const Bytes part = take_chunk(rest).content;
    end = std::copy_n(data_of(part), part.size(), end);
  }
  for (Chunk chunk = take_chunk(rest); chunk.type != "IEND"; chunk = take_chunk(rest)) {
    require(chunk.is_ancillary() && chunk.type != "tRNS", "a chunk is unknown or out of place");
  }
  return as_bytes(start, end - start);
}

bool has_exif_or_xmp(Bytes file) {
  for (Bytes rest = file.substr(kSignature.size()); !is_next("IEND", rest);) {
    const auto [type, content] = take_chunk(rest);
    if (type == "eXIf" || starts_with(content, "Raw profile type exif\0"sv) ||
        starts_with(content, "XML:com.adobe.xmp\0"sv)) {
      return true;
    }
  }
  return false;
}

}  // namespace turboloader::png
