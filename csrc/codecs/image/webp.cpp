// WebP through libwebp's animation decoder, as in Pillow: a still image is its own first frame.
#include <webp/decode.h>
#include <webp/demux.h>

#include "codecs/image/image_codec.h"

namespace turboloader {
namespace {

class WebpDecoder : public ImageDecoder {
 public:
  explicit WebpDecoder(Bytes bytes) : data_{data_of(bytes), bytes.size()} {
    if (uint64_t{8} + read_integer(bytes.substr(4, 4), false) > bytes.size()) {
      throw Undecodable("it is truncated: it is shorter than its header says");
    }
    const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> container(WebPDemux(&data_),
                                                                             WebPDemuxDelete);
    if (!container) throw Undecodable("the container is damaged");
    size_ = {static_cast<int>(WebPDemuxGetI(container.get(), WEBP_FF_CANVAS_WIDTH)),
             static_cast<int>(WebPDemuxGetI(container.get(), WEBP_FF_CANVAS_HEIGHT))};
    flags_ = WebPDemuxGetI(container.get(), WEBP_FF_FORMAT_FLAGS);
  }

  Size size() const override { return size_; }

  int orientation() const override {
    if ((flags_ & (EXIF_FLAG | XMP_FLAG)) != 0) throw Undecodable("it has EXIF or XMP metadata");
    return 1;
  }

  ImageView decode(const Wanted& wanted, ColorMode /*mode*/, DecoderTools& /*tools*/) override {
    decoder_.reset(WebPAnimDecoderNew(&data_, nullptr));  // Allocates the canvas, as RGBA.
    uint8_t* pixels = nullptr;
    int timestamp = 0;
    if (!decoder_ || WebPAnimDecoderGetNext(decoder_.get(), &pixels, &timestamp) == 0) {
      throw Undecodable("the image data is damaged");
    }
    return ImageView::packed({size_, 4}, pixels).crop(wanted.region);
  }

 private:
  WebPData data_;
  Size size_;
  uint32_t flags_ = 0;
  std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder_{
      nullptr, WebPAnimDecoderDelete};
};

}  // namespace

extern constexpr ImageCodec kWebpCodec{
    "webp",
    [] {
      const int number = WebPGetDecoderVersion();
      return "libwebp " + std::to_string(number >> 16) + "." + std::to_string(number >> 8 & 0xff) +
             "." + std::to_string(number & 0xff);
    },
    [](Bytes bytes) {
      return bytes.size() >= 12 && starts_with(bytes, "RIFF") && bytes.substr(8, 4) == "WEBP";
    },
    [](Bytes bytes) -> std::unique_ptr<ImageDecoder> {
      return std::make_unique<WebpDecoder>(bytes);
    },
};

}  // namespace turboloader
