#include "codecs/image/image_reader.h"

#include <algorithm>
#include <cerrno>
#include <new>
#include <string>
#include <utility>

#include "codecs/image/color.h"
#include "codecs/image/orientation.h"

namespace turboloader {

extern const ImageCodec kWebpCodec;

const std::vector<const ImageCodec*>& image_codecs() {
  // Never destroyed: a worker that was left behind at exit may still be reading it.
  static const auto& codecs = *new std::vector<const ImageCodec*>{
      &kJpegCodec,
      &kPngCodec,
#ifdef TURBOLOADER_WEBP
      &kWebpCodec,
#endif
  };
  return codecs;
}

Picture ImageReader::read(Bytes bytes, const ImageOptions& options, const ChooseRegion& choose) {
  decoder_.reset();
  foreign_ = {};
  tools_.cache = options.cache.get();
  tools_.used_cache = tools_.saw_damage = false;
  if (bytes.empty()) throw DataError("expected an image, but the file is empty");

  const auto& codecs = image_codecs();
  const auto codec = std::find_if(codecs.begin(), codecs.end(),
                                  [&](const ImageCodec* each) { return each->recognises(bytes); });
  std::string complaint;
  errno = 0;
  if (codec != codecs.end() && options.mode != ColorMode::kOther) {
    try {
      decoder_ = (*codec)->open(bytes);
      return read_natively(options, choose);
    } catch (const Undecodable& error) {
      complaint = std::string(" (") + (*codec)->name + " decoder: " + error.what() + ")";
    }
  }

  // Some decoders, such as libwebp, report a failed allocation as damage. Only errno tells them
  // apart, and a good sample must not be skipped.
  const bool lacked_memory = std::exchange(errno, 0) == ENOMEM;
  try {
    if (!options.fallback) throw DataError("no decoder accepts the image");
    foreign_ = options.fallback(bytes);
  } catch (const DataError& error) {
    if (lacked_memory || errno == ENOMEM) throw std::bad_alloc();
    throw DataError(error.what() + complaint);
  }
  return foreign_.view.crop(choose(foreign_.view, 1).region);
}

Picture ImageReader::read_natively(const ImageOptions& options, const ChooseRegion& choose) {
  const Size stored = decoder_->size();
  ImageInfo image = is_color(options.mode)
                        ? ImageInfo{stored, static_cast<int>(options.mode), DType::kUint8,
                                    options.mode == ColorMode::kRgba}
                        : ImageInfo{stored, 1, decoder_->class_type()};
  check_image_bytes(stored.width, stored.height, static_cast<int64_t>(image.pixel_bytes()),
                    options.max_bytes);
  if (int64_t{stored.width} * stored.height > options.max_pixels) {
    throw Undecodable("the header claims " + to_string(stored) + " pixels");
  }
  if (options.as_pillow && decoder_->is_16_bit_grey()) throw Undecodable("it is 16-bit grey");

  const Orientation orientation(options.exif ? decoder_->orientation() : 1);
  image.size = orientation.upright(stored);
  // A part of a pixel at the end of a side would be at its start in an image that is turned.
  int most = options.draft ? decoder_->max_reduction() : 1;
  while (!orientation.is_upright() && (stored.width % most != 0 || stored.height % most != 0))
    most /= 2;
  const auto [region, by, may_stay_coded] = choose(image, most);
  const bool is_opaque = options.mode == ColorMode::kRgb || options.mode == ColorMode::kGrey;
  if (may_stay_coded && is_opaque && by == 1 && orientation.is_upright()) {
    coded_ = decoder_->leave_coded(tools_);
    if (coded_) return &*coded_;
  }
  const Size reduced{divide_up(stored.width, by), divide_up(stored.height, by)};
  const ImageView pixels =
      decoder_->decode({orientation.stored(region, reduced), by}, options.mode, tools_);
  if (!is_color(options.mode)) return pixels;
  return orientation.apply(convert_color(pixels, options.mode, converted_), oriented_);
}

}  // namespace turboloader
