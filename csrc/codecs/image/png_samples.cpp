#include "codecs/image/png_samples.h"

#include <algorithm>
#include <array>
#include <vector>

#include "codecs/bytes/byte_codec.h"
#include "kernels/kernels.h"

namespace turboloader::png {
namespace {

constexpr size_t kMaxPixelBytes = 8;
constexpr int kNewRows = kStripRows - 1;  // A strip begins with the last row of the one before.

// A Pass is a lattice of the pixels, which is stored like an image of its own.
struct Pass {
  int left;
  int top;
  int across;  // These are the distances between its pixels.
  int down;

  // Counts its pixels within a corner of the image.
  Size size_in(Size corner) const {
    const int width = divide_up(corner.width - left, across);
    return {width, width > 0 ? divide_up(corner.height - top, down) : 0};
  }
};

std::vector<Pass> passes_of(const Header& header) {
  if (!header.is_interlaced) return {{0, 0, 1, 1}};
  return {{0, 0, 8, 8}, {4, 0, 8, 8}, {0, 4, 4, 8}, {2, 0, 4, 4},
          {0, 2, 2, 4}, {1, 0, 2, 2}, {0, 1, 1, 2}};
}

size_t bytes_of(int pixels, const Header& header) {
  return divide_up<size_t>(static_cast<size_t>(pixels) * header.channels * header.bits, 8);
}

// A stored row begins with its filter.
size_t stored_row_bytes(const Pass& pass, const Header& header) {
  return 1 + bytes_of(pass.size_in(header.size).width, header);
}

// Returns the stored rows of all passes. There is room for a row before them, and for a strip's lag
// after them.
uint8_t* inflate(const Header& header, const std::vector<Pass>& passes, DecoderTools& tools) {
  constexpr uint64_t kMaxRatio = 1032;  // Deflate takes two bits for its longest copy.
  constexpr size_t kLag = kNewRows * kMaxPixelBytes + kStripColumns;
  const Bytes stream = read_image_data(header, tools.stream);
  uint64_t total = 0;
  for (const Pass& pass : passes) {
    total += uint64_t{stored_row_bytes(pass, header)} * pass.size_in(header.size).height;
  }
  if (total > kMaxRatio * stream.size()) throw Undecodable("it has too little image data");
  const size_t bytes = checked_size("image", total, PTRDIFF_MAX / 2);
  const size_t before = 1 + bytes_of(header.size.width, header);
  uint8_t* const rows = tools.inflated.reserve(before + bytes + kLag) + before;
  try {
    if (kZlibCodec.decode(stream, {rows, bytes}, 1).size() == bytes) return rows;
  } catch (const DataError&) {
    throw Undecodable("the image data is damaged");
  }
  throw Undecodable("it has too little image data");
}

// Undoes the filters in the top left corner of some stored rows, of which it overwrites a few. See
// "unfiltering by strips" in kernels/png_filters.h.
ImageView unfilter(uint8_t* stored, size_t stride, Size corner, const Header& header,
                   DecoderTools& tools) {
  const Kernels& kernels = active_kernels();
  const size_t pixel = bytes_of(1, header);
  const size_t row_bytes = bytes_of(corner.width, header);
  const auto width = round_up<size_t>(row_bytes + kNewRows * pixel, kStripColumns);
  const size_t pitch = width + pixel;
  const size_t zeros = (2 * pixel + 1) * kStripRows;
  uint8_t* const strip = tools.strip.reserve(zeros + width * kStripRows) + zeros;
  uint8_t* const out = tools.unfiltered.reserve(pitch * (round_up(corner.height, kNewRows) + 1));
  std::memset(strip - zeros, 0, zeros);
  std::memset(out, 0, row_bytes);  // This is the row above the image.

  for (int top = 0; top < corner.height; top += kNewRows) {
    const int rows = std::min(corner.height - top, kNewRows);
    uint8_t* const above = stored + top * stride - stride + 1;
    std::array<PngFilter, kStripRows> filters{};
    for (int y = 1; y <= rows; ++y) filters[y] = PngFilter{above[y * stride - 1]};
    std::memcpy(above, out + top * pitch, row_bytes);
    kernels.to_strip(above, static_cast<ptrdiff_t>(stride - pixel), rows + 1, width, strip,
                     kStripRows);
    for (size_t x = 0; x < kNewRows * pixel; ++x) {  // What lies left of a row counts as zero.
      std::fill(strip + x * kStripRows + x / pixel + 1, strip + (x + 1) * kStripRows, 0);
    }
    kernels.unfilter(strip, width, pixel, filters.data());
    kernels.from_strip(strip, kStripRows, width, out + top * pitch, static_cast<ptrdiff_t>(width));
  }
  return {{corner, static_cast<int>(pixel)}, out + pitch, static_cast<ptrdiff_t>(pitch)};
}

// Returns the rows of a pass within a corner of the image. Samples of under 8 bits are still
// packed.
ImageView read_pass(uint8_t* stored, const Pass& pass, Size corner, const Header& header,
                    DecoderTools& tools) {
  const size_t stride = stored_row_bytes(pass, header);
  uint8_t highest = 0;
  for (int y = pass.size_in(header.size).height; y-- > 0;) {
    highest = std::max(highest, stored[y * stride]);
  }
  if (PngFilter{highest} > PngFilter::kPaeth) throw Undecodable("a row has an unknown filter");
  const Size size = pass.size_in(corner);
  if (highest > 0) return unfilter(stored, stride, size, header, tools);
  return {
      {size, static_cast<int>(bytes_of(1, header))}, stored + 1, static_cast<ptrdiff_t>(stride)};
}

// Puts the pixels of a pass in their places in the image.
void spread(const ImageView& pixels, const Pass& pass, int bits, const ImageInfo& image,
            uint8_t* out) {
  const size_t bytes = image.pixel_bytes();
  for (int y = 0; y < pixels.size.height; ++y) {
    const uint8_t* const row = pixels.row(y);
    uint8_t* to = out + (pass.top + y * pass.down) * image.row_bytes() + pass.left * bytes;
    for (int x = 0; x < pixels.size.width; ++x, to += pass.across * bytes) {
      if (bits >= 8) {
        std::memcpy(to, row + x * bytes, bytes);
      } else {
        *to = static_cast<uint8_t>(row[x * bits >> 3] << (x * bits & 7)) >> (8 - bits);
      }
    }
  }
}

}  // namespace

// A pixel depends only on those above it and to its left, so the rest stay filtered.
ImageView read_samples(const Header& header, const Rect& region, DecoderTools& tools) {
  const std::vector<Pass> passes = passes_of(header);
  uint8_t* stored = inflate(header, passes, tools);
  const Size corner{region.left + region.width, region.top + region.height};
  if (!header.is_interlaced && header.bits >= 8) {
    return read_pass(stored, passes[0], corner, header, tools).crop(region);
  }
  const ImageInfo image{corner, static_cast<int>(bytes_of(1, header))};
  uint8_t* const out = tools.stream.reserve(image.bytes());
  for (const Pass& pass : passes) {
    spread(read_pass(stored, pass, corner, header, tools), pass, header.bits, image, out);
    stored += stored_row_bytes(pass, header) * pass.size_in(header.size).height;
  }
  return ImageView::packed(image, out).crop(region);
}

}  // namespace turboloader::png
