// This is the interface that an image format implements. To add a format, define an ImageCodec in a
// new file, as webp.cpp does, and add it to the table in image_reader.cpp.
#pragma once

#include <memory>
#include <string>

#include "base/bytes.h"
#include "base/content_cache.h"
#include "base/error.h"
#include "base/field_kind.h"
#include "base/image.h"
#include "codecs/image/jpeg_coded.h"

namespace turboloader {

// The colour modes that we make natively, by their number of channels; and kClasses, which is a
// mask's one channel as it is stored: palette indices, or grey levels of 8 or 16 bits.
enum class ColorMode : uint8_t { kOther = 0, kGrey = 1, kRgb = 3, kRgba = 4, kClasses = 5 };

constexpr bool is_color(ColorMode mode) {
  return mode != ColorMode::kOther && mode != ColorMode::kClasses;
}

constexpr FieldKind kind_of(ColorMode mode) {
  return mode == ColorMode::kClasses ? kMaskKind : kImageKind;
}

// A native decoder throws Undecodable when the file is damaged or uses a rare feature. Pillow then
// has the last word, so that an image is bad exactly when Pillow refuses it. A plain DataError is
// final.
class Undecodable : public DataError {
 public:
  using DataError::DataError;
};

// Wanted says which pixels a decoder is asked for.
struct Wanted {
  Rect region;                  // This is measured in the reduced image.
  int reduction = 1;            // Each side is this many times smaller, rounded up.
  bool may_stay_coded = false;  // The GPU is to decode it, if it can.
};

// DecoderTools holds the buffers and the cache that one thread lends to its decoders.
struct DecoderTools {
  Scratch pixels;
  Scratch stream;
  Scratch coefficients;
  Scratch inflated;
  Scratch strip;
  Scratch unfiltered;
  ContentCache* cache = nullptr;
  bool used_cache = false;  // The last image was decoded with a cached index.
  bool saw_damage = false;  // The last image was decoded in spite of a warning.
};

// Decodes one image. Its constructor reads the header.
class ImageDecoder {
 public:
  virtual ~ImageDecoder() = default;

  virtual Size size() const = 0;

  // The type of its class numbers. If this returns, `decode` gives those for kClasses.
  virtual DType class_type() const { throw Undecodable("only Pillow reads it as a mask"); }

  // Returns whether the image is 16-bit grey. `decode` keeps its high byte, while Pillow clips it.
  virtual bool is_16_bit_grey() const { return false; }

  // The EXIF orientation; anything but 2 to 8 means upright.
  virtual int orientation() const = 0;

  // The decoder can reduce an image by this factor, and by each lower power of two.
  virtual int max_reduction() const { return 1; }

  // Prepares the image for the GPU to decode. If this returns nothing, `decode` may still be
  // called.
  virtual std::optional<jpeg::CodedImage> leave_coded(DecoderTools& /*tools*/) {
    return std::nullopt;
  }

  // Gives the region as uint8 with 1, 3 or 4 channels, in `tools` or in the decoder's own memory.
  // Three may be planes. `mode` is a hint. Whether the image is accepted must not depend on the
  // region.
  virtual ImageView decode(const Wanted& wanted, ColorMode mode, DecoderTools& tools) = 0;
};

struct ImageCodec {
  const char* name;
  std::string (*version)();
  bool (*recognises)(Bytes bytes);
  std::unique_ptr<ImageDecoder> (*open)(Bytes bytes);
};

// These two are in every build, and are also used directly.
extern const ImageCodec kJpegCodec;
extern const ImageCodec kPngCodec;

}  // namespace turboloader
