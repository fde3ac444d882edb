#pragma once

#include <functional>
#include <memory>
#include <variant>
#include <vector>

#include "base/error.h"
#include "codecs/image/image_codec.h"

namespace turboloader {

// Pixels that the reference library decoded.
struct ForeignImage {
  ImageView view;
  std::shared_ptr<void> owner;
};

// Pillow refuses more by default. A few forged bytes in a header could otherwise cost seconds and
// gigabytes, for an image that is all grey.
constexpr int64_t kMaxNativePixels = 178'956'970;

struct ImageOptions {
  ColorMode mode = ColorMode::kRgb;  // Only the fallback can make kOther.
  bool exif = false;
  bool draft = false;  // The image may be decoded at a reduced size.
  uint64_t max_bytes = kDefaultMaxBytes;
  // Decodes a whole image with these same options, or throws DataError.
  std::function<ForeignImage(Bytes)> fallback;
  std::shared_ptr<ContentCache> cache;
  int64_t max_pixels = kMaxNativePixels;  // A larger image is left to the fallback.
  bool as_pillow = false;  // The fallback also gets images that Pillow converts differently.
};

// Chooses what to decode, given the upright image and the most that it can be reduced by.
using ChooseRegion = std::function<Wanted(const ImageInfo&, int)>;

// The pixels of a region; or, where that was allowed, a whole image that is yet to be decoded.
using Picture = std::variant<ImageView, const jpeg::CodedImage*>;

// The codecs in this build.
const std::vector<const ImageCodec*>& image_codecs();

// Turns encoded bytes into pixels, with the decoder that their content calls for. One per thread.
class ImageReader {
 public:
  // Asks `choose` which part of the upright image is wanted, perhaps more than once, and gives the
  // last answer's pixels. They are valid until the next call.
  Picture read(Bytes bytes, const ImageOptions& options, const ChooseRegion& choose);

  bool used_fallback() const { return foreign_.owner != nullptr; }
  bool used_cache() const { return tools_.used_cache; }
  bool saw_damage() const { return tools_.saw_damage; }

 private:
  Picture read_natively(const ImageOptions& options, const ChooseRegion& choose);

  std::unique_ptr<ImageDecoder> decoder_;
  std::optional<jpeg::CodedImage> coded_;
  ForeignImage foreign_;
  DecoderTools tools_;
  Scratch converted_;
  Scratch oriented_;
};

}  // namespace turboloader
