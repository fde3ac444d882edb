// Makes pixels from the samples of a PNG. As in Pillow, gamma and background are ignored, and 16
// bits keep their high byte.
#include <array>

#include "codecs/bytes/byte_codec.h"
#include "codecs/image/png_samples.h"

namespace turboloader {
namespace {

using ColorTable = std::array<std::array<uint8_t, 4>, 256>;

// Returns the image in which `convert(sample, pixel)` has made each pixel. It may write 4 bytes.
template <class Convert>
ImageView convert_each(const ImageView& samples, const ImageInfo& image, Scratch& buffer,
                       const Convert& convert) {
  uint8_t* const pixels = buffer.reserve(image.bytes() + 4);
  const size_t from_step = samples.pixel_bytes();
  const size_t to_step = image.pixel_bytes();
  uint8_t* to = pixels;
  for (int y = 0; y < image.size.height; ++y) {
    const uint8_t* from = samples.row(y);
    for (int x = image.size.width; x > 0; --x, from += from_step, to += to_step) convert(from, to);
  }
  return ImageView::packed(image, pixels);
}

ImageView look_up(const ImageView& samples, const ColorTable& table, int channels,
                  Scratch& buffer) {
  return convert_each(
      samples, {samples.size, channels}, buffer,
      [&](const uint8_t* index, uint8_t* to) { std::memcpy(to, &table[*index], 4); });
}

// An index beyond the palette gives black.
ColorTable palette_of(const png::Header& header) {
  ColorTable table{};
  for (size_t i = 0; i < table.size(); ++i) {
    if (3 * i < header.palette.size()) std::memcpy(&table[i], &header.palette[3 * i], 3);
    table[i][3] = i < header.transparency.size() ? header.transparency[i] : 255;
  }
  return table;
}

ColorTable grey_levels(int bits) {
  ColorTable table{};
  for (int i = 0; i < 1 << bits; ++i) table[i][0] = i * 255 / ((1 << bits) - 1);
  return table;
}

// The fallback judges a 16-bit image whose colours are all this dark; see
// turboloader/_fields/levels.py.
bool is_dark(const ImageView& samples, int colors) {
  for (int y = 0; y < samples.size.height; ++y) {
    for (size_t at = 0; at < samples.row_bytes(); at += samples.pixel_bytes()) {
      for (size_t c = 0; c < static_cast<size_t>(colors); ++c) {
        if (samples.row(y)[at + 2 * c] >= 16) return false;
      }
    }
  }
  return true;
}

class PngDecoder : public ImageDecoder {
 public:
  explicit PngDecoder(Bytes bytes) : bytes_(bytes), header_(png::Header::read(bytes)) {}

  Size size() const override { return header_.size; }

  DType class_type() const override {
    if (header_.channels > 1) throw Undecodable("it has several channels");
    return header_.bits == 16 ? DType::kUint16 : DType::kUint8;
  }

  bool is_16_bit_grey() const override { return header_.is_grey() && header_.bits == 16; }

  // An orientation is rare in PNG and has three homes, all of which Pillow knows.
  int orientation() const override {
    if (png::has_exif_or_xmp(bytes_)) throw Undecodable("it has EXIF or XMP metadata");
    return 1;
  }

  ImageView decode(const Wanted& wanted, ColorMode mode, DecoderTools& tools) override {
    if (mode == ColorMode::kRgba && header_.palette.empty() && !header_.transparency.empty()) {
      throw Undecodable("it has a colour key");
    }
    if (mode == ColorMode::kClasses) return as_stored(wanted.region, tools);
    if (header_.bits == 16) {
      const ImageView all = png::read_samples(header_, Rect::covering(header_.size), tools);
      if (is_dark(all, colors())) throw Undecodable("it uses at most 12 of its 16 bits");
      return first_bytes(all.crop(wanted.region), mode, tools.pixels);
    }
    const ImageView samples = png::read_samples(header_, wanted.region, tools);
    if (!header_.palette.empty()) {
      return look_up(samples, palette_of(header_), mode == ColorMode::kRgba ? 4 : 3, tools.pixels);
    }
    if (header_.bits < 8) return look_up(samples, grey_levels(header_.bits), 1, tools.pixels);
    return header_.channels == 2 ? first_bytes(samples, mode, tools.pixels) : samples;
  }

 private:
  int colors() const { return header_.channels < 3 ? 1 : 3; }

  ImageView as_stored(const Rect& region, DecoderTools& tools) const {
    const ImageView samples = png::read_samples(header_, region, tools);
    if (header_.is_grey() && (header_.bits == 2 || header_.bits == 4)) {
      // Pillow scales these, but not one bit.
      return look_up(samples, grey_levels(header_.bits), 1, tools.pixels);
    }
    if (header_.bits < 16) return samples;
    const size_t bytes = samples.pixel_bytes();
    return convert_each(samples, {region.size(), header_.channels, DType::kUint16}, tools.pixels,
                        [bytes](const uint8_t* from, uint8_t* to) {
                          for (size_t i = 0; i < bytes; ++i) to[i] = from[i ^ 1];
                        });
  }

  // Takes the first byte of each colour, and of the opacity if the mode has one.
  ImageView first_bytes(const ImageView& samples, ColorMode mode, Scratch& buffer) const {
    const bool keeps_alpha = mode == ColorMode::kRgba && header_.channels % 2 == 0;
    const int bytes = header_.bits / 8;
    const ptrdiff_t step = colors() == 3 ? bytes : 0;
    const int last = (header_.channels - 1) * bytes;
    return convert_each(samples, {samples.size, keeps_alpha ? 4 : colors()}, buffer,
                        [=](const uint8_t* from, uint8_t* to) {
                          const std::array pixel{from[0], from[step], from[2 * step], from[last]};
                          std::memcpy(to, pixel.data(), pixel.size());
                        });
  }

  Bytes bytes_;
  png::Header header_;
};

}  // namespace

constexpr ImageCodec kPngCodec{
    "png",
    [] { return kZlibCodec.version(); },
    [](Bytes bytes) { return starts_with(bytes, png::kSignature); },
    [](Bytes bytes) -> std::unique_ptr<ImageDecoder> {
      return std::make_unique<PngDecoder>(bytes);
    },
};

}  // namespace turboloader
