// Decodes the wanted region of a JPEG, to the pixels that libjpeg-turbo gives with Pillow's
// settings.
//
// libjpeg reads every header. Well-formed files of the common kinds are then decoded by us alone.
// For a draft or a rare sampling we read the blocks, and libjpeg makes their pixels. Any other file
// is libjpeg's from start to end.
#include <algorithm>
#include <array>
#include <optional>

#include "codecs/image/color.h"
#include "codecs/image/jpeg_index_builder.h"
#include "codecs/image/jpeg_markers.h"
#include "codecs/image/jpeg_progressive.h"
#include "codecs/image/libjpeg.h"

namespace turboloader {
namespace {

class JpegDecoder : public ImageDecoder {
 public:
  explicit JpegDecoder(Bytes bytes)
      : bytes_(bytes), jpeg_(bytes), scan_(jpeg_.unread()), size_(jpeg_.size()) {}

  Size size() const override { return size_; }

  int orientation() const override {
    return jpeg::orientation(bytes_.substr(0, bytes_.size() - scan_.size()));
  }

  int max_reduction() const override { return DCTSIZE; }

  std::optional<jpeg::CodedImage> leave_coded(DecoderTools& tools) override {
    return jpeg::CodedImage::read(bytes_, tools);
  }

  ImageView decode(const Wanted& wanted, ColorMode mode, DecoderTools& tools) override {
    const std::optional<jpeg::Frame> frame = wanted.reduction == 1 ? jpeg_.frame() : std::nullopt;
    std::optional<ImageView> pixels;
    if (const std::optional<jpeg::ScanData> data = jpeg_.read_scan(tools.stream)) {
      pixels = frame ? sequential(*data, *frame, wanted.region, mode, tools)
                     : by_window(*data, wanted, mode, tools);
      return pixels ? *pixels : JpegDecoder(bytes_).by_libjpeg(wanted, mode, tools);
    }
    if (frame) pixels = progressive(*frame, wanted.region, mode, tools);
    return pixels ? *pixels : by_libjpeg(wanted, mode, tools);
  }

 private:
  // Finding the entry points first and then reading only the window is quicker than one walk, so
  // they are found even if they cannot be kept.
  std::optional<jpeg::EntryIndex> index_of(const jpeg::ScanData& data,
                                           const jpeg::ScanLayout& layout, DecoderTools& tools) {
    const jpeg::CachedIndex cached(tools.cache, bytes_, layout.mcus);
    std::optional<jpeg::EntryIndex> index = cached.find(data.bits);
    tools.used_cache = index.has_value();
    if (index) return index;
    index =
        build_index(data, layout, cached.empty().value_or(jpeg::EntryIndex::of_rows(layout.mcus)),
                    tools.coefficients);
    if (index) cached.keep(*index);
    return index;
  }

  std::optional<ImageView> sequential(const jpeg::ScanData& data, const jpeg::Frame& frame,
                                      const Rect& region, ColorMode mode, DecoderTools& tools) {
    jpeg_.check_tables();
    const jpeg::ScanLayout layout = jpeg_.scan_layout(frame.mcus());
    std::optional<jpeg::EntryIndex> index = index_of(data, layout, tools);
    if (!index) return std::nullopt;
    jpeg::Reconstructor pixels(frame, region, mode == ColorMode::kRgb, tools.pixels);
    jpeg::IndexedScan scan(data, layout, pixels.window(), std::move(*index), tools.coefficients);
    for (int row = 0; row < pixels.window().height; ++row) pixels.add_row(scan.next_row());
    return scan.failed() ? std::nullopt : std::optional(pixels.finish());
  }

  std::optional<ImageView> progressive(const jpeg::Frame& frame, const Rect& region, ColorMode mode,
                                       DecoderTools& tools) const {
    const std::optional<jpeg::Progression> progression = jpeg_.read_progression(tools.stream);
    if (!progression) return std::nullopt;
    jpeg::ProgressiveDecoder scans(frame, *progression, tools.coefficients);
    jpeg::Reconstructor pixels(frame, region, mode == ColorMode::kRgb, tools.pixels);
    const jpeg::CachedIndex cached(tools.cache, bytes_, scans.index_size(), 1);
    if (const std::optional<jpeg::EntryIndex> found = cached.find(scans.bits())) {
      tools.used_cache = true;
      if (!scans.read_window(*found, pixels)) return std::nullopt;
    } else {
      std::optional<jpeg::EntryIndex> index = cached.empty();
      if (!scans.read_all(index, pixels)) return std::nullopt;
      if (index) cached.keep(*index);
    }
    return pixels.finish();
  }

  // We read the blocks around the region, and libjpeg takes them for a whole, smaller image.
  std::optional<ImageView> by_window(const jpeg::ScanData& data, const Wanted& wanted,
                                     ColorMode mode, DecoderTools& tools) {
    const Size mcu = jpeg_.mcu_size();
    const Size mcus = jpeg_.mcus();
    const int by = wanted.reduction;
    const Rect needed = with_margins(wanted);
    const int left = needed.left * by / mcu.width;
    const int top = needed.top * by / mcu.height;
    jpeg_.pretend_size(
        {std::min((needed.left + needed.width) * by, size_.width) - left * mcu.width,
         std::min((needed.top + needed.height) * by, size_.height) - top * mcu.height});
    const Rect window{left, top, jpeg_.mcus().width, jpeg_.mcus().height};
    start(by, mode);

    const jpeg::ScanLayout layout = jpeg_.scan_layout(mcus);
    const Rect decoded{left * mcu.width / by, top * mcu.height / by,
                       static_cast<int>(jpeg_->output_width),
                       static_cast<int>(jpeg_->output_height)};
    std::optional<jpeg::EntryIndex> index = index_of(data, layout, tools);
    if (!index) return std::nullopt;
    jpeg::IndexedScan scan(data, layout, window, std::move(*index), tools.coefficients);
    if (!jpeg_.take_mcus_from(scan)) return std::nullopt;
    const ImageView pixels = read_rows(decoded, wanted.region, tools.pixels);
    return scan.failed() ? std::nullopt : std::optional(pixels);
  }

  ImageView by_libjpeg(const Wanted& wanted, ColorMode mode, DecoderTools& tools) {
    // Real files have a dozen or so. Each costs a pass over the image, and need take only ten
    // bytes.
    constexpr size_t kMaxScans = 500;
    if (jpeg_.has_many_scans() && jpeg::count_further_scans(scan_) >= kMaxScans) {
      throw DataError("the JPEG is absurd: it has more than 500 scans");
    }
    // A file of several scans is read to its end at the start, whatever the region.
    const bool partly = jpeg_.has_many_scans() || jpeg::is_clean_scan(scan_);
    start(wanted.reduction, mode);
    if (lacks_coefficients()) throw Undecodable("the progressive scans are incomplete");

    Rect decoded{0, 0, static_cast<int>(jpeg_->output_width),
                 static_cast<int>(jpeg_->output_height)};
    if (partly) {
      // libjpeg's crop of a reduced image gets the width of some chroma planes wrong.
      const Rect needed = wanted.reduction == 1 ? with_margins(wanted) : decoded;
      JDIMENSION left = needed.left;
      JDIMENSION width = needed.width;
      jpeg_.call([&](j_decompress_ptr info) {
        jpeg_crop_scanline(info, &left, &width);  // Moves the left edge out to a block's.
        if (wanted.region.top > 0) jpeg_skip_scanlines(info, wanted.region.top);
        return true;
      });
      decoded = {static_cast<int>(left), wanted.region.top, static_cast<int>(width),
                 wanted.region.height};
    }
    const ImageView pixels = read_rows(decoded, wanted.region, tools.pixels);
    if (!partly) {  // What follows the pixels may be missing, but not wrong.
      jpeg_.call([](j_decompress_ptr info) {
        jpeg_finish_decompress(info);
        return true;
      });
    }
    tools.saw_damage = jpeg_->err->num_warnings > 0;
    return pixels;
  }

  void start(int reduction, ColorMode mode) {
    const bool grey = jpeg_->num_components == 1 && mode == ColorMode::kGrey;
    jpeg_->out_color_space = jpeg_->num_components == 4 ? JCS_CMYK : grey ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_->scale_num = 1;
    jpeg_->scale_denom = reduction;
    jpeg_.call([](j_decompress_ptr info) { return jpeg_start_decompress(info) != FALSE; });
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

  // Chroma is interpolated from its neighbours, so the outermost pixels of a crop come out
  // differently; and libjpeg stops interpolating in a crop only a few samples wide.
  Rect with_margins(const Wanted& wanted) const {
    const auto widen = [&](int begin, int length, int whole, int sampling, int least) {
      const int margin = sampling > 1 ? 1 : 0;
      const int end =
          std::min(std::max(begin + length + margin, least), divide_up(whole, wanted.reduction));
      begin = std::max(std::min(begin - margin, end - least), 0);
      return std::pair{begin, end - begin};
    };
    const Rect& region = wanted.region;
    const auto [left, width] =
        widen(region.left, region.width, size_.width, jpeg_->max_h_samp_factor, 16);
    const auto [top, height] =
        widen(region.top, region.height, size_.height, jpeg_->max_v_samp_factor, 1);
    return {left, top, width, height};
  }

  // libjpeg's next rows are `decoded`, in which `region` lies.
  ImageView read_rows(const Rect& decoded, const Rect& region, Scratch& buffer) {
    const ImageInfo info{decoded.size(), jpeg_->output_components};
    // Rows are misaligned on purpose. libjpeg-turbo writes aligned ones past the cache, and the
    // resampling that follows would have to fetch them back from memory.
    constexpr size_t kMisalignment = 8;
    const auto stride = round_up<size_t>(info.row_bytes(), 16);
    uint8_t* pixels = buffer.reserve(stride * decoded.height + kMisalignment) + kMisalignment;
    jpeg_.call([=](j_decompress_ptr jpeg) {
      constexpr int kAtOnce = 16;
      std::array<JSAMPROW, kAtOnce> rows{};
      for (int y = 0; y < info.size.height;) {
        const int wanted = std::min(info.size.height - y, kAtOnce);
        for (int i = 0; i < wanted; ++i) rows[i] = pixels + (y + i) * stride;
        const JDIMENSION got = jpeg_read_scanlines(jpeg, rows.data(), wanted);
        if (got == 0) return false;
        y += static_cast<int>(got);
      }
      return true;
    });

    ImageView view{info, pixels, static_cast<ptrdiff_t>(stride)};
    if (jpeg_->out_color_space == JCS_CMYK) {
      view.channels = 3;
      for (int y = 0; y < decoded.height; ++y) {
        inverted_cmyk_to_rgb(pixels + y * stride, decoded.width, pixels + y * stride);
      }
    }
    return view.crop(
        {region.left - decoded.left, region.top - decoded.top, region.width, region.height});
  }

  Bytes bytes_;
  jpeg::Decompressor jpeg_;
  Bytes scan_;
  Size size_;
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
