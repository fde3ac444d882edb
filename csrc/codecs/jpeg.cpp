// JPEG through libjpeg-turbo, with Pillow's settings, decoding only the wanted region.
#include <algorithm>
#include <array>
#include <cstdio>
// jpeglib.h needs <cstdio> first.
#include <jerror.h>
#include <jpeglib.h>

#include "codecs/color.h"
#include "codecs/image_codec.h"
#include "codecs/jpeg_markers.h"
#include "codecs/long_jump.h"

#ifndef LIBJPEG_TURBO_VERSION_NUMBER
#error "turboloader needs libjpeg-turbo; this jpeglib.h belongs to another libjpeg"
#endif

namespace turboloader {
namespace {

// A libjpeg decompressor over bytes in memory. It is made anew for each image: a used one would
// lend its tables to an image that lacks its own, and the result would depend on the order.
class Decompressor {
 public:
  explicit Decompressor(Bytes bytes) {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.emit_message = [](j_common_ptr, int) {};  // A warning is no fault.
    errors_.error_exit = [](j_common_ptr info) {
      std::longjmp(static_cast<Decompressor*>(info->client_data)->landing_, 1);
    };
    // Out of input, this source suspends, as Pillow's does. libjpeg's own would invent an end
    // marker, and fill the rest of the image with grey.
    source_.next_input_byte = data_of(bytes);
    source_.bytes_in_buffer = bytes.size();
    source_.init_source = source_.term_source = [](j_decompress_ptr) {};
    source_.fill_input_buffer = [](j_decompress_ptr) -> boolean { return FALSE; };
    source_.resync_to_restart = jpeg_resync_to_restart;
    source_.skip_input_data = [](j_decompress_ptr info, long count) {
      const size_t skipped = std::min<size_t>(std::max(count, 0L), info->src->bytes_in_buffer);
      info->src->next_input_byte += skipped;
      info->src->bytes_in_buffer -= skipped;
    };
    call([this](j_decompress_ptr info) {
      jpeg_create_decompress(info);
      info->src = &source_;
      return true;
    });
  }
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  ~Decompressor() { jpeg_destroy_decompress(&info_); }

  jpeg_decompress_struct* operator->() { return &info_; }
  const jpeg_decompress_struct* operator->() const { return &info_; }

  Bytes unread() const { return as_bytes(source_.next_input_byte, source_.bytes_in_buffer); }

  // Makes libjpeg calls, which return false if the input ran out. See long_jump.h.
  template <class Calls>
  void call(const Calls& calls) {
    bool complete = false;
    if (!attempt(landing_, [&] { complete = calls(&info_); })) {
      if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
      std::array<char, JMSG_LENGTH_MAX> message{};
      errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message.data());
      throw Undecodable(message.data());
    }
    if (!complete) throw DataError("the JPEG is truncated: its data ends before the image does");
  }

 private:
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_source_mgr source_{};
  std::jmp_buf landing_{};
};

class JpegDecoder : public ImageDecoder {
 public:
  explicit JpegDecoder(Bytes bytes) : jpeg_(bytes) {
    jpeg_.call(
        [](j_decompress_ptr info) { return jpeg_read_header(info, TRUE) != JPEG_SUSPENDED; });
    scan_ = jpeg_.unread();
    header_ = bytes.substr(0, bytes.size() - scan_.size());
  }

  Size size() const override {
    return {static_cast<int>(jpeg_->image_width), static_cast<int>(jpeg_->image_height)};
  }

  int orientation() const override { return jpeg_orientation(header_); }

  ImageView decode(const Rect& region, ColorMode mode, Scratch& buffer) override {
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

    const bool partly = many_scans || scan_ends_cleanly(scan_);
    const Rect decoded = partly ? skip_to(region) : Rect::covering(size());
    const ImageInfo info{decoded.size(), jpeg_->output_components};
    const auto stride = round_up<size_t>(info.row_bytes(), 32);  // Aligned rows convert faster.
    uint8_t* pixels = buffer.reserve(stride * decoded.height);
    read_rows(pixels, stride, decoded.height);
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

 private:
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
  Rect skip_to(const Rect& region) {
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
      jpeg_skip_scanlines(info, region.top);
      return true;
    });
    return {static_cast<int>(left), region.top, static_cast<int>(width), region.height};
  }

  void read_rows(uint8_t* pixels, size_t stride, int height) {
    jpeg_.call([=](j_decompress_ptr info) {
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

  Decompressor jpeg_;
  Bytes header_;
  Bytes scan_;
};

}  // namespace

const ImageCodec kJpegCodec{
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
