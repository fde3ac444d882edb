// Any bytes as a JPEG: whatever is accepted has libjpeg's pixels, for any crop, with or without an
// index. The index builder accepts no scan that walking it does not.
#include "../cpp/jpegs.h"
#include "fuzzing.h"

namespace turboloader {

void fuzz(Bytes file) {
  if (!kJpegCodec.recognises(file)) return;
  const auto header = kJpegCodec.open(file);
  accepts([&] { header->orientation(); });
  const Size size = header->size();
  if (int64_t{size.width} * size.height > 1 << 16) return;

  const auto own = std::make_shared<OneEntryCache>();
  DecoderTools tools;
  tools.cache = own.get();
  jpeg::CodedImage::read(file, tools);

  Dice dice(file.size());
  const int by = 1 << std::max(dice.between(-5, 3), 0);
  const Size small = reduced(size, by);
  const auto cache = std::make_shared<OneEntryCache>();
  const std::array regions{dice.rect_in(small), dice.rect_in(small)};
  const std::array found{decode(file, size, {regions[0], by}, cache),
                         decode(file, size, {regions[1], by}, cache)};
  require(found[0].has_value() == found[1].has_value());
  require(!own->entry || (found[0] && own->entry == cache->entry));
  if (!found[0] || jpeg::Decompressor(file)->num_components == 4) return;
  Pixels whole;
  require(accepts([&] { whole = reference(file, size, by); }));
  for (size_t i = 0; i < regions.size(); ++i) require(found[i] == crop(whole, small, regions[i]));
}

}  // namespace turboloader
