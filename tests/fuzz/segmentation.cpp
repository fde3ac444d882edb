// Any bytes as the segmentations of an image. A region of a mask is that part of the whole mask.
#include "codecs/segmentation.h"

#include "fuzzing.h"

namespace turboloader {

void fuzz(Bytes input) {
  const Size image{1 + take_byte(input), 1 + take_byte(input)};
  const int left = take_byte(input) % image.width;
  const int top = take_byte(input) % image.height;
  const Rect part{left, top, (image.width - left + 1) / 2, (image.height - top + 1) / 2};
  const auto paint = [&](const Rect& region) {
    std::vector<uint8_t> pixels(static_cast<size_t>(region.width) * region.height);
    MaskPainter painter(image, region, pixels.data());
    for (const Bytes object : split_segmentations(input)) painter.add(object, 1);
    painter.finish();
    return pixels;
  };
  std::vector<uint8_t> whole;
  if (!accepts([&] { whole = paint(Rect::covering(image)); })) return;
  const std::vector<uint8_t> some = paint(part);
  for (size_t at = 0; at < some.size(); ++at) {
    require(some[at] == whole[(top + at / part.width) * image.width + left + at % part.width]);
  }
}

}  // namespace turboloader
