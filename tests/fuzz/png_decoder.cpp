// Any bytes as a PNG, or as the rows and the palette of one whose checksums are right. In every
// mode, a crop is accepted if the whole image is, and is a part of that.
#include "../cpp/jpegs.h"
#include "../cpp/pngs.h"
#include "fuzzing.h"

namespace turboloader {
namespace {

// Six bytes give the width, the height, the bits, the colour type, whether it is interlaced, and
// the number of colours in the palette.
std::string file_around(Bytes input) {
  const Size size{take_byte(input), take_byte(input)};
  const PngFormat format{take_byte(input), take_byte(input), take_byte(input) != 0};
  const size_t colors = take_byte(input);
  const std::string palette = png_chunk("PLTE", input.substr(0, 3 * colors)) +
                              png_chunk("tRNS", input.substr(0, colors / 2));
  return png_of(size, format, colors > 0 ? palette : "", input);
}

}  // namespace

void fuzz(Bytes input) {
  const std::string file = kPngCodec.recognises(input) ? std::string(input) : file_around(input);
  const auto decoder = kPngCodec.open(file);
  accepts([&] { decoder->orientation(); });
  const Size size = decoder->size();
  if (int64_t{size.width} * size.height > 1 << 16) return;
  const Rect region = Dice(file.size()).rect_in(size);
  for (const ColorMode mode : {ColorMode::kRgb, ColorMode::kRgba, ColorMode::kClasses}) {
    const auto part_of = [&](const Rect& decoded, const Rect& part) {
      DecoderTools tools;
      std::optional<Pixels> pixels;
      accepts([&] { pixels = copy_of(decoder->decode({decoded}, mode, tools).crop(part)); });
      return pixels;
    };
    require(part_of(region, Rect::covering(region.size())) ==
            part_of(Rect::covering(size), region));
  }
}

}  // namespace turboloader
