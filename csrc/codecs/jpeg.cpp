// JPEG through libjpeg-turbo, with Pillow's settings, decoding only the wanted region.
#include <algorithm>
#include <array>
#include <optional>

#include "codecs/color.h"
#include "codecs/jpeg_markers.h"
#include "codecs/libjpeg.h"

namespace turboloader {
namespace {

class JpegDecoder : public ImageDecoder {
 public:
  explicit JpegDecoder(Bytes bytes, bool own_huffman = true)
      : bytes_(bytes), own_huffman_(own_huffman), jpeg_(bytes), scan_(jpeg_.unread()) {}

  Size size() const override {
    return {static_cast<int>(jpeg_->image_width), static_cast<int>(jpeg_->image_height)};
  }

  int orientation() const override {
    return jpeg::orientation(bytes_.substr(0, bytes_.size() - scan_.size()));
  }

  ImageView decode(const Rect& region, ColorMode mode, Scratch& buffer) override {
    const ImageView pixels = try_decoding(region, mode, buffer);
    if (!jpeg_.own_huffman_failed()) return pixels;
    return JpegDecoder(bytes_, false).try_decoding(region, mode, buffer);
  }

 private:
  ImageView try_decoding(const Rect& region, ColorMode mode, Scratch& buffer) {
    const bool cmyk = jpeg_->num_components == 4;
    const bool grey = jpeg_->num_components == 1 && mode == ColorMode::kGrey;
    jpeg_->out_color_space = cmyk ? JCS_CMYK : grey ? JCS_GRAYSCALE : JCS_RGB;

    // A file of several scans is read to its end here, whatever the region.
    bool many_scans = false;
    jpeg_.call([&](j_decompress_ptr info) {
      many_scans = jpeg_has_multiple_scans(info) != FALSE;
      return jpeg_start_decompress(info) != FALSE;
    });
    if (lacks_coefficients()) throw Undecodable("the progressive scans are incomplete");

    const std::optional<Bytes> only_scan = many_scans ? std::nullopt : jpeg::clean_scan(scan_);
    const bool partly = many_scans || only_scan;
    const Rect decoded = partly ? crop_around(region) : Rect::covering(size());
    if (only_scan && own_huffman_) jpeg_.use_own_huffman(*only_scan, decoded.left, decoded.width);

    const ImageInfo info{decoded.size(), jpeg_->output_components};
    // Rows are misaligned on purpose. libjpeg-turbo writes aligned ones past the cache, and the
    // resampling that follows would have to fetch them back from memory.
    constexpr size_t kMisalignment = 8;
    const auto stride = round_up<size_t>(info.row_bytes(), 16);
    uint8_t* pixels = buffer.reserve(stride * decoded.height + kMisalignment) + kMisalignment;
    read_rows(decoded.top, decoded.height, pixels, stride);
    if (!partly) {  // What follows the pixels may be missing, but not wrong.
      jpeg_.call([](j_decompress_ptr info) {
        jpeg_finish_decompress(info);
        return true;
      });
    }

    ImageView view{info, pixels, static_cast<ptrdiff_t>(stride)};
    if (cmyk) {
      view.channels = 3;
      for (int y = 0; y < decoded.height; ++y) {
        inverted_cmyk_to_rgb(pixels + y * stride, decoded.width, pixels + y * stride);
      }
    }
    return view.crop(
        {region.left - decoded.left, region.top - decoded.top, region.width, region.height});
  }

  // libjpeg estimates the low frequencies that a progressive file leaves out. Its releases do so
  // differently, and from neighbours that a crop would hide, so such a file goes to Pillow.
  bool lacks_coefficients() const {
    constexpr int kEstimated = 10;
    if (jpeg_->progressive_mode == FALSE) return false;
    for (int component = 0; component < jpeg_->num_components; ++component) {
      const int* missing_bits = jpeg_->coef_bits[component];
      if (std::any_of(missing_bits, missing_bits + kEstimated, [](int n) { return n != 0; })) {
        return true;
      }
    }
    return false;
  }

  // Arranges to decode a little more than `region`, and says what.
  Rect crop_around(const Rect& region) {
    // Chroma is interpolated from its neighbours, so the outermost columns of a crop come out
    // differently; and libjpeg stops interpolating in a crop only a few samples wide.
    constexpr int kLeastWidth = 16;
    const int margin = jpeg_->max_h_samp_factor > 1 ? 1 : 0;
    const int right =
        std::min(std::max(region.left + region.width + margin, kLeastWidth), size().width);
    JDIMENSION left = std::max(std::min(region.left - margin, right - kLeastWidth), 0);
    JDIMENSION width = right - left;
    jpeg_.call([&](j_decompress_ptr info) {
      jpeg_crop_scanline(info, &left, &width);  // Moves the left edge out to a block's.
      return true;
    });
    return {static_cast<int>(left), region.top, static_cast<int>(width), region.height};
  }

  void read_rows(int top, int height, uint8_t* pixels, size_t stride) {
    jpeg_.call([=](j_decompress_ptr info) {
      if (top > 0) jpeg_skip_scanlines(info, top);
      constexpr int kAtOnce = 16;
      std::array<JSAMPROW, kAtOnce> rows{};
      for (int y = 0; y < height;) {
        const int wanted = std::min(height - y, kAtOnce);
        for (int i = 0; i < wanted; ++i) rows[i] = pixels + (y + i) * stride;
        const JDIMENSION got = jpeg_read_scanlines(info, rows.data(), wanted);
        if (got == 0) return false;
        y += static_cast<int>(got);
      }
      return true;
    });
  }

  Bytes bytes_;
  bool own_huffman_;
  jpeg::Decompressor jpeg_;
  Bytes scan_;
};

}  // namespace

constexpr ImageCodec kJpegCodec{
    "jpeg",
    [] {
      constexpr int kNumber = LIBJPEG_TURBO_VERSION_NUMBER;
      return "libjpeg-turbo " + std::to_string(kNumber / 1000000) + "." +
             std::to_string(kNumber / 1000 % 1000) + "." + std::to_string(kNumber % 1000);
    },
    [](Bytes bytes) { return starts_with(bytes, "\xff\xd8\xff"); },
    [](Bytes bytes) -> std::unique_ptr<ImageDecoder> {
      return std::make_unique<JpegDecoder>(bytes);
    },
};

}  // namespace turboloader
