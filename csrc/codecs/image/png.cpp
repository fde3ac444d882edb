// PNG through libpng. As in Pillow, gamma and background are ignored, and 16 bits keep their high
// byte. Every row is inflated whatever the region, or damage below a crop would go unnoticed.
#include <png.h>

#include <array>
#include <cstdio>
#include <cstring>

#include "codecs/image/image_codec.h"
#include "codecs/image/long_jump.h"

namespace turboloader {
namespace {

using namespace std::string_view_literals;

constexpr Bytes kSignature = "\x89PNG\r\n\x1a\n";

// A libpng reader over bytes in memory.
class PngReader {
 public:
  explicit PngReader(Bytes bytes)
      : unread_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error,
                                    [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {
    if (info_ == nullptr) {
      png_destroy_read_struct(&png_, nullptr, nullptr);
      throw std::bad_alloc();
    }
    png_set_read_fn(png_, this, on_read);
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  // Makes libpng calls. See long_jump.h.
  template <class Calls>
  void call(const Calls& calls) {
    if (!attempt(landing_, [&] { calls(png_, info_); })) throw Undecodable(message_.data());
  }

 private:
  [[noreturn]] static void on_error(png_structp png, png_const_charp message) {
    auto& self = *static_cast<PngReader*>(png_get_error_ptr(png));
    std::snprintf(self.message_.data(), self.message_.size(), "%s", message);
    std::longjmp(self.landing_, 1);
  }

  static void on_read(png_structp png, png_bytep out, size_t count) {
    Bytes& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "the file is truncated");
    std::memcpy(out, unread.data(), count);
    unread.remove_prefix(count);
  }

  Bytes unread_;
  std::jmp_buf landing_{};
  std::array<char, 200> message_{};
  png_structp png_;
  png_infop info_;
};

// The fallback judges an image whose high bytes are all this dark; see
// turboloader/_fields/levels.py.
bool has_only_dark_colors(const uint8_t* row, const ImageInfo& image) {
  for (size_t i = 0; i < image.row_bytes(); ++i) {
    if (row[i] >= 16 && (image.channels != 4 || i % 4 != 3)) return false;
  }
  return true;
}

class PngDecoder : public ImageDecoder {
 public:
  explicit PngDecoder(Bytes bytes) : bytes_(bytes), reader_(bytes) {
    reader_.call([this](png_structp png, png_infop info) {
      png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
      png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);  // Skip metadata.
      png_read_info(png, info);
      size_ = {static_cast<int>(png_get_image_width(png, info)),
               static_cast<int>(png_get_image_height(png, info))};
      color_type_ = png_get_color_type(png, info);
      bits_ = png_get_bit_depth(png, info);
      has_color_key_ =
          png_get_valid(png, info, PNG_INFO_tRNS) != 0 && color_type_ != PNG_COLOR_TYPE_PALETTE;
    });
  }

  Size size() const override { return size_; }

  DType class_type() const override {
    if (color_type_ != PNG_COLOR_TYPE_PALETTE && color_type_ != PNG_COLOR_TYPE_GRAY) {
      throw Undecodable("it has several channels");
    }
    return stored_type();
  }

  bool is_16_bit_grey() const override { return color_type_ == PNG_COLOR_TYPE_GRAY && bits_ == 16; }

  // An orientation is rare in PNG and has three homes, all of which Pillow knows.
  int orientation() const override {
    for (uint64_t at = kSignature.size(); at + 8 <= bytes_.size();
         at += uint64_t{12} + read_integer(bytes_.substr(at, 4))) {
      const Bytes content = bytes_.substr(at + 8);
      if (bytes_.substr(at + 4, 4) == "eXIf" || starts_with(content, "Raw profile type exif\0"sv) ||
          starts_with(content, "XML:com.adobe.xmp\0"sv)) {
        throw Undecodable("it has EXIF or XMP metadata");
      }
    }
    return 1;
  }

  ImageView decode(const Wanted& wanted, ColorMode mode, DecoderTools& tools) override {
    const Rect& region = wanted.region;
    if (mode == ColorMode::kRgba && has_color_key_) throw Undecodable("it has a colour key");
    ImageInfo image{size_, 0, mode == ColorMode::kClasses ? stored_type() : DType::kUint8};
    int passes = 1;
    reader_.call([&](png_structp png, png_infop info) {
      if (mode != ColorMode::kClasses) {
        png_set_expand(png);
        png_set_strip_16(png);
        if (mode != ColorMode::kGrey) png_set_gray_to_rgb(png);
        if (mode != ColorMode::kRgba) png_set_strip_alpha(png);
      } else if (color_type_ == PNG_COLOR_TYPE_GRAY && (bits_ == 2 || bits_ == 4)) {
        png_set_expand_gray_1_2_4_to_8(png);  // Pillow scales these, but not one bit.
      } else {
        png_set_packing(png);
        png_set_swap(png);
      }
      passes = png_set_interlace_handling(png);
      png_read_update_info(png, info);
      image.channels = png_get_channels(png, info);
    });

    // The region's rows are kept; all others share one more.
    image.size.height = region.height;
    uint8_t* pixels = tools.pixels.reserve(image.bytes() + image.row_bytes());
    const bool is_narrowed = bits_ == 16 && mode != ColorMode::kClasses;
    if (is_narrowed) std::memset(pixels, 0, image.bytes() + image.row_bytes());
    bool is_dark = is_narrowed;
    reader_.call([&](png_structp png, png_infop) {
      for (int pass = 0; pass < passes; ++pass) {
        for (int y = -region.top; y < size_.height - region.top; ++y) {
          const int row = y >= 0 && y < region.height ? y : region.height;
          png_read_row(png, pixels + row * image.row_bytes(), nullptr);
          is_dark = is_dark && has_only_dark_colors(pixels + row * image.row_bytes(), image);
        }
      }
      png_read_end(png, nullptr);
    });
    if (is_dark) throw Undecodable("it uses at most 12 of its 16 bits");
    return ImageView::packed(image, pixels).crop({region.left, 0, region.width, region.height});
  }

 private:
  DType stored_type() const { return bits_ == 16 ? DType::kUint16 : DType::kUint8; }

  Bytes bytes_;
  PngReader reader_;
  Size size_;
  int color_type_ = 0;
  int bits_ = 0;
  bool has_color_key_ = false;
};

}  // namespace

constexpr ImageCodec kPngCodec{
    "png",
    [] { return std::string("libpng ") + png_get_libpng_ver(nullptr); },
    [](Bytes bytes) { return starts_with(bytes, kSignature); },
    [](Bytes bytes) -> std::unique_ptr<ImageDecoder> {
      return std::make_unique<PngDecoder>(bytes);
    },
};

}  // namespace turboloader
