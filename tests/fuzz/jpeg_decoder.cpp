// Any bytes as a JPEG: whatever is accepted has libjpeg's pixels, for any crop, with or without an
// index. And a survey accepts no scan that walking it does not.
#include "../cpp/jpegs.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t count) try {
  using namespace turboloader;
  const Bytes file = as_bytes(data, count);
  if (!kJpegCodec.recognises(file)) return -1;
  const Size size = kJpegCodec.open(file)->size();
  if (int64_t{size.width} * size.height > 1 << 16) return -1;

  const auto own = std::make_shared<OneNote>();
  DecoderTools tools;
  tools.memo = own.get();
  jpeg::CodedImage::read(file, tools);

  Dice dice(count);
  const int by = 1 << std::max(dice.between(-5, 3), 0);
  const Size small = reduced(size, by);
  const auto memo = std::make_shared<OneNote>();
  const std::array regions{dice.rect_in(small), dice.rect_in(small)};
  const std::array found{decode(file, size, {regions[0], by}, memo),
                         decode(file, size, {regions[1], by}, memo)};
  if (found[0].has_value() != found[1].has_value()) std::abort();
  if (own->note && (!found[0] || own->note != memo->note)) std::abort();
  if (!found[0] || jpeg::Decompressor(file)->num_components == 4) return 0;
  try {
    const Pixels whole = reference(file, size, by);
    for (size_t i = 0; i < regions.size(); ++i) {
      if (found[i] != crop(whole, small, regions[i])) std::abort();
    }
  } catch (const DataError&) {
    std::abort();
  }
  return 0;
} catch (const turboloader::DataError&) {
  return 0;
}
