#include "codecs/ffmpeg.h"

#if defined(TURBOLOADER_FFMPEG) && __has_include(<libswscale/swscale.h>)
extern "C" {
#include <libavcodec/avcodec.h>
#include <libavutil/opt.h>
#include <libswscale/swscale.h>
}
#endif

#if LIBSWSCALE_VERSION_MAJOR < 9  // This came with FFmpeg 8, the oldest that av may bring.

std::unique_ptr<turboloader::Ffmpeg> turboloader::Ffmpeg::load(const std::string& /*library*/) {
  return nullptr;
}

#else

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/shared_library.h"

namespace turboloader {
namespace {

#define TURBOLOADER_FIND(name) decltype(::name)* const name = library.find<decltype(::name)>(#name)

struct Versions {
  SharedLibrary library;
  TURBOLOADER_FIND(avcodec_version);
  TURBOLOADER_FIND(avutil_version);
  TURBOLOADER_FIND(swscale_version);

  bool match_the_headers() const {
    return AV_VERSION_MAJOR(avcodec_version()) == LIBAVCODEC_VERSION_MAJOR &&
           AV_VERSION_MAJOR(avutil_version()) == LIBAVUTIL_VERSION_MAJOR &&
           AV_VERSION_MAJOR(swscale_version()) == LIBSWSCALE_VERSION_MAJOR;
  }
};

struct Api {
  SharedLibrary library;
  TURBOLOADER_FIND(av_frame_alloc);
  TURBOLOADER_FIND(av_frame_copy_props);
  TURBOLOADER_FIND(av_frame_free);
  TURBOLOADER_FIND(av_frame_get_buffer);
  TURBOLOADER_FIND(av_get_bytes_per_sample);
  TURBOLOADER_FIND(av_get_packed_sample_fmt);
  TURBOLOADER_FIND(av_mallocz);
  TURBOLOADER_FIND(av_new_packet);
  TURBOLOADER_FIND(av_opt_set);
  TURBOLOADER_FIND(av_packet_alloc);
  TURBOLOADER_FIND(av_packet_free);
  TURBOLOADER_FIND(av_packet_unref);
  TURBOLOADER_FIND(av_strerror);
  TURBOLOADER_FIND(avcodec_alloc_context3);
  TURBOLOADER_FIND(avcodec_find_decoder_by_name);
  TURBOLOADER_FIND(avcodec_free_context);
  TURBOLOADER_FIND(avcodec_open2);
  TURBOLOADER_FIND(avcodec_receive_frame);
  TURBOLOADER_FIND(avcodec_send_packet);
  TURBOLOADER_FIND(sws_alloc_context);
  TURBOLOADER_FIND(sws_free_context);
  TURBOLOADER_FIND(sws_scale_frame);

  void check(int result) const {
    if (result >= 0) return;
    if (result == AVERROR(ENOMEM)) throw std::bad_alloc();
    std::array<char, AV_ERROR_MAX_STRING_SIZE> text{};
    av_strerror(result, text.data(), text.size());
    throw DataError(text.data());
  }
};

template <class T>
struct Free {
  void (*free)(T**) = nullptr;
  void operator()(T* object) const { free(&object); }
};

template <class T>
using Owned = std::unique_ptr<T, Free<T> >;

template <class T>
Owned<T> own(T* object, void (*free)(T**)) {
  if (object == nullptr) throw std::bad_alloc();
  return {object, {free}};
}

class OpenDecoder {
 public:
  OpenDecoder(const Api& api, const Ffmpeg::Decoder& decoder)
      : api_(api),
        packet_(own(api.av_packet_alloc(), api.av_packet_free)),
        frame_(own(api.av_frame_alloc(), api.av_frame_free)) {
    const AVCodec* const codec = api.avcodec_find_decoder_by_name(decoder.codec.c_str());
    if (codec == nullptr) throw DataError("FFmpeg has no decoder for " + decoder.codec);
    context_ = own(api.avcodec_alloc_context3(codec), api.avcodec_free_context);
    for (const auto& [name, value] : decoder.options) {
      api.check(api.av_opt_set(context_.get(), name.c_str(), value.c_str(), 0));
    }
    if (const size_t size = decoder.extradata.size(); size > 0) {
      context_->extradata =
          static_cast<uint8_t*>(api.av_mallocz(size + AV_INPUT_BUFFER_PADDING_SIZE));
      if (context_->extradata == nullptr) throw std::bad_alloc();
      copy_bytes(decoder.extradata.data(), size, context_->extradata);
      context_->extradata_size = static_cast<int>(size);
    }
    api.check(api.avcodec_open2(context_.get(), codec, nullptr));
  }

  // The packet's frame will have `number` as its time.
  void send(Bytes data, int64_t number, bool may_skip = false) {
    api_.av_packet_unref(packet_.get());
    api_.check(api_.av_new_packet(packet_.get(), static_cast<int>(data.size())));
    copy_bytes(data.data(), data.size(), packet_->data);
    packet_->pts = number;
    context_->skip_frame = may_skip ? AVDISCARD_NONREF : AVDISCARD_DEFAULT;
    api_.check(api_.avcodec_send_packet(context_.get(), packet_.get()));
  }

  void flush() { api_.check(api_.avcodec_send_packet(context_.get(), nullptr)); }

  // Returns the next frame, which lasts until the next call, or else null.
  AVFrame* receive() {
    const int result = api_.avcodec_receive_frame(context_.get(), frame_.get());
    if (result == AVERROR(EAGAIN) || result == AVERROR_EOF) return nullptr;
    api_.check(result);
    return frame_.get();
  }

 private:
  const Api& api_;
  Owned<AVPacket> packet_;
  Owned<AVFrame> frame_;
  Owned<AVCodecContext> context_;
};

// It converts frames of one size to RGB, with the settings of the `ffmpeg` command.
class RgbConverter {
 public:
  RgbConverter(const Api& api, const AVFrame& first)
      : api_(api), rgb_(own(api.av_frame_alloc(), api.av_frame_free)) {
    api.check(api.av_frame_copy_props(rgb_.get(), &first));
    rgb_->format = AV_PIX_FMT_RGB24;
    rgb_->width = first.width;
    rgb_->height = first.height;
    api.check(api.av_frame_get_buffer(rgb_.get(), 0));  // swscale writes past the end of a row.
  }

  size_t bytes() const { return size_t{3} * rgb_->width * rgb_->height; }

  void convert(const AVFrame& frame, uint8_t* out) {
    if (frame.width != rgb_->width || frame.height != rgb_->height)
      throw DataError("its frames change their size within the clip");
    thread_local Owned<SwsContext> scaler;  // It is slow to set up.
    if (!scaler) {
      scaler = own(api_.sws_alloc_context(), api_.sws_free_context);
      scaler->flags = SWS_BICUBIC;
      scaler->threads = 1;
    }
    api_.check(api_.sws_scale_frame(scaler.get(), rgb_.get(), &frame));
    const size_t row = size_t{3} * frame.width;
    for (int y = 0; y < frame.height; ++y) {
      copy_bytes(rgb_->data[0] + ptrdiff_t{y} * rgb_->linesize[0], row, out + y * row);
    }
  }

 private:
  const Api& api_;
  Owned<AVFrame> rgb_;
};

// Without the last two tags, swscale changes neither the transfer function nor the primaries.
void tag_colours(AVFrame& frame, const Ffmpeg::Pictures& pictures) {
  frame.colorspace = static_cast<AVColorSpace>(pictures.colorspace);
  frame.color_range = static_cast<AVColorRange>(pictures.color_range);
  frame.color_trc = AVCOL_TRC_UNSPECIFIED;
  frame.color_primaries = AVCOL_PRI_UNSPECIFIED;
}

class LoadedFfmpeg : public Ffmpeg {
 public:
  explicit LoadedFfmpeg(SharedLibrary library) : api_{library} {}

  bool decode_pictures(const Decoder& settings, const Packets& packets, const Pictures& wanted,
                       const Allocate& allocate) const override {
    std::map<int64_t, size_t> missing;  // Each packet has its place in the result.
    for (const int64_t packet : wanted.packets) missing.emplace(packet, missing.size());
    OpenDecoder decoder(api_, settings);
    std::optional<RgbConverter> converter;
    uint8_t* out = nullptr;
    for (size_t n = 0; n <= packets.size(); ++n) {
      const auto number = static_cast<int64_t>(n);
      if (n == packets.size()) {
        decoder.flush();
      } else {
        decoder.send(packets[n], number, wanted.skips_others && missing.count(number) == 0);
      }
      while (AVFrame* const frame = decoder.receive()) {
        if (frame->decode_error_flags != 0 || (frame->flags & AV_FRAME_FLAG_CORRUPT) != 0)
          return false;
        const auto found = missing.extract(frame->pts);
        if (found.empty()) continue;
        tag_colours(*frame, wanted);
        if (!converter) {
          converter.emplace(api_, *frame);
          out = allocate({DType::kUint8,
                          {wanted.packets.size(), static_cast<uint64_t>(frame->height),
                           static_cast<uint64_t>(frame->width), 3}});
        }
        converter->convert(*frame, out + found.mapped() * converter->bytes());
      }
    }
    return missing.empty();
  }

  void decode_sound(const Decoder& settings, const Packets& packets, size_t first,
                    PcmCrop& crop) const override {
    OpenDecoder decoder(api_, settings);
    std::vector<Bytes> planes;
    for (size_t n = 0; n < packets.size(); ++n) {
      decoder.send(packets[n], AV_NOPTS_VALUE);
      while (const AVFrame* const frame = decoder.receive()) {
        if (n < first) continue;
        const auto format = static_cast<AVSampleFormat>(frame->format);
        const AVSampleFormat packed = api_.av_get_packed_sample_fmt(format);
        planes.resize(format == packed ? 1 : frame->ch_layout.nb_channels);
        for (size_t plane = 0; plane < planes.size(); ++plane) {
          planes[plane] = as_bytes(frame->extended_data[plane], frame->linesize[0]);
        }
        crop.add(frame->nb_samples, planes,
                 packed == AV_SAMPLE_FMT_FLT || packed == AV_SAMPLE_FMT_DBL,
                 api_.av_get_bytes_per_sample(format));
      }
    }
  }

 private:
  Api api_;
};

}  // namespace

std::unique_ptr<Ffmpeg> Ffmpeg::load(const std::string& library) {
  const SharedLibrary loaded(library);
  if (!Versions{loaded}.match_the_headers()) return nullptr;
  return std::make_unique<LoadedFfmpeg>(loaded);
}

}  // namespace turboloader

#endif
