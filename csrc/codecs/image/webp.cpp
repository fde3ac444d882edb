// WebP through libwebp, which decodes only down to the region and converts only its columns.
#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>

#include "codecs/image/fingerprint.h"
#include "codecs/image/image_codec.h"

namespace turboloader {
namespace {

class WebpDecoder : public ImageDecoder {
 public:
  explicit WebpDecoder(Bytes bytes) : bytes_(bytes) {
    if (uint64_t{8} + read_integer(bytes.substr(4, 4), false) > bytes.size()) {
      throw Undecodable("it is truncated: it is shorter than its header says");
    }
    const WebPData data{data_of(bytes), bytes.size()};
    const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> container(WebPDemux(&data),
                                                                             WebPDemuxDelete);
    WebPBitstreamFeatures features{};
    WebPIterator first{};
    if (!container || WebPGetFeatures(data.bytes, data.size, &features) != VP8_STATUS_OK ||
        WebPDemuxGetFrame(container.get(), 1, &first) == 0) {
      throw Undecodable("the container is damaged");
    }
    size_ = {static_cast<int>(WebPDemuxGetI(container.get(), WEBP_FF_CANVAS_WIDTH)),
             static_cast<int>(WebPDemuxGetI(container.get(), WEBP_FF_CANVAS_HEIGHT))};
    flags_ = WebPDemuxGetI(container.get(), WEBP_FF_FORMAT_FLAGS);
    frame_ = first.fragment;
    fills_canvas_ = Size{first.width, first.height} == size_;
    WebPDemuxReleaseIterator(&first);
  }

  Size size() const override { return size_; }

  int orientation() const override {
    if ((flags_ & (EXIF_FLAG | XMP_FLAG)) != 0) throw Undecodable("it has EXIF or XMP metadata");
    return 1;
  }

  // Damage below the region must not go unnoticed. So a file is decoded to its last row until the
  // cache holds an empty entry for it, which says that this has succeeded.
  ImageView decode(const Wanted& wanted, ColorMode mode, DecoderTools& tools) override {
    if (!fills_canvas_) throw Undecodable("its first frame covers only a part of the image");
    ContentCache* const cache =
        ContentCache::longest_entry(bytes_.size()) > 0 ? tools.cache : nullptr;
    const Fingerprint subject = cache != nullptr ? fingerprint(bytes_) : Fingerprint{};
    tools.used_cache = cache != nullptr && cache->holds(subject);

    const Rect& region = wanted.region;
    Rect window = with_margins(region);
    if (!tools.used_cache) window.height = size_.height - window.top;
    const ImageView pixels = decode_window(window, mode == ColorMode::kRgba ? 4 : 3, tools.pixels);
    if (cache != nullptr && !tools.used_cache) cache->keep(subject, {});
    return pixels.crop(
        {region.left - window.left, region.top - window.top, region.width, region.height});
  }

 private:
  // Chroma is interpolated from its neighbours, so the outermost pixels of a crop come out
  // differently. libwebp also wants a crop to begin at even coordinates.
  Rect with_margins(const Rect& region) const {
    const int left = std::max(region.left - 1, 0) / 2 * 2;
    const int top = std::max(region.top - 1, 0) / 2 * 2;
    return {left, top, std::min(region.left + region.width + 1, size_.width) - left,
            std::min(region.top + region.height + 1, size_.height) - top};
  }

  ImageView decode_window(const Rect& window, int channels, Scratch& buffer) const {
    const ImageInfo image{window.size(), channels};
    uint8_t* const pixels = buffer.reserve(image.bytes());
    WebPDecoderConfig config;
    WebPInitDecoderConfig(&config);
    config.options.use_cropping = 1;
    config.options.crop_left = window.left;
    config.options.crop_top = window.top;
    config.options.crop_width = window.width;
    config.options.crop_height = window.height;
    config.output.colorspace = channels == 4 ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = {pixels, static_cast<int>(image.row_bytes()), image.bytes()};
    if (WebPDecode(frame_.bytes, frame_.size, &config) != VP8_STATUS_OK) {
      throw Undecodable("the image data is damaged");
    }
    return ImageView::packed(image, pixels);
  }

  Bytes bytes_;
  Size size_;
  uint32_t flags_ = 0;
  WebPData frame_{};
  bool fills_canvas_ = false;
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
