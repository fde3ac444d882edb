// JPEGs to test with, and what they must decode to.
#pragma once

#include <array>
#include <cstdlib>
#include <optional>
#include <string>

#include "codecs/image/image_reader.h"
#include "codecs/image/libjpeg.h"
#include "dice.h"

namespace turboloader {

using Pixels = std::vector<uint8_t>;

inline Pixels any_pixels(Dice& dice, size_t count) {
  Pixels pixels = dice.bytes(count);
  const int roughness = 1 << dice.between(2, 8);
  for (size_t i = 0; i < count; ++i)
    pixels[i] = static_cast<uint8_t>(i / 97 + pixels[i] % roughness);
  return pixels;
}

inline Pixels any_jpeg(Dice& dice, Size size) {
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* data = nullptr;
  unsigned long length = 0;
  jpeg_mem_dest(&info, &data, &length);
  info.image_width = size.width;
  info.image_height = size.height;
  info.input_components = dice.between(0, 4) == 0 ? 1 : 3;
  info.in_color_space = info.input_components == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, dice.between(0, 2) == 0 ? 100 : dice.between(30, 99), TRUE);
  info.comp_info[0].h_samp_factor = dice.between(1, dice.coin() ? 2 : 4);
  info.comp_info[0].v_samp_factor = dice.between(1, 2);
  info.optimize_coding = dice.coin() ? TRUE : FALSE;
  info.restart_interval = dice.between(0, 2) == 0 ? dice.between(1, 30) : 0;
  // This script splits the DC values and the bands, and refines by one bit at a time.
  static constexpr std::array<jpeg_scan_info, 11> kScans{{{1, {0}, 0, 0, 0, 0},
                                                          {2, {1, 2}, 0, 0, 0, 2},
                                                          {1, {0}, 1, 1, 0, 0},
                                                          {1, {0}, 2, 63, 0, 2},
                                                          {2, {1, 2}, 0, 0, 2, 1},
                                                          {1, {0}, 2, 20, 2, 1},
                                                          {1, {0}, 21, 63, 2, 1},
                                                          {1, {0}, 2, 63, 1, 0},
                                                          {1, {2}, 1, 63, 0, 0},
                                                          {1, {1}, 1, 63, 0, 0},
                                                          {2, {1, 2}, 0, 0, 1, 0}}};
  if (dice.between(0, 2) == 0) {
    jpeg_simple_progression(&info);
    if (info.input_components == 3 && dice.coin()) {
      info.scan_info = kScans.data();
      info.num_scans = kScans.size();
    }
  }

  const size_t stride = size_t{info.image_width} * info.input_components;
  Pixels pixels = any_pixels(dice, stride * size.height);
  jpeg_start_compress(&info, TRUE);
  for (int y = 0; y < size.height; ++y) {
    JSAMPROW row = &pixels[y * stride];
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  const std::unique_ptr<unsigned char, decltype(&std::free)> owner(data, std::free);
  return {data, data + length};
}

inline Pixels damaged(Pixels file, Dice& dice) {
  const auto anywhere = [&] { return dice.between(0, static_cast<int>(file.size()) - 1); };
  if (dice.between(0, 4) == 0) return {file.begin(), file.begin() + anywhere()};
  for (int hits = dice.between(1, 3); hits > 0; --hits) {
    const int at = dice.between(0, 3) == 0 ? anywhere() % 600 : anywhere();
    file[at] = static_cast<uint8_t>(dice.between(0, 255));
  }
  return file;
}

inline Pixels copy_of(const ImageView& view) {
  Pixels pixels;
  for (int y = 0; y < view.size.height; ++y) {
    for (int x = 0; x < view.size.width; ++x) {
      for (int c = 0; c < view.channels; ++c) {
        const uint8_t* value = view.row(y) + x * view.pixel_step() + c * view.channel_step();
        for (size_t byte = 0; byte < size_of(view.dtype); ++byte) pixels.push_back(value[byte]);
      }
    }
  }
  return pixels;
}

inline Pixels crop(const Pixels& rgb, Size size, const Rect& region) {
  return copy_of(ImageView::packed({size, 3}, rgb.data()).crop(region));
}

inline Size reduced(Size size, int by) {
  return {divide_up(size.width, by), divide_up(size.height, by)};
}

// The whole image, by libjpeg alone.
inline Pixels reference(Bytes file, Size size, int reduction = 1) {
  jpeg::Decompressor jpeg(file);
  size = reduced(size, reduction);
  Pixels pixels(size_t{3} * size.width * size.height);
  jpeg->out_color_space = JCS_RGB;
  jpeg->scale_num = 1;
  jpeg->scale_denom = reduction;
  jpeg.call([&](j_decompress_ptr info) {
    jpeg_start_decompress(info);
    for (size_t at = 0; at < pixels.size(); at += size_t{3} * size.width) {
      JSAMPROW row = &pixels[at];
      if (jpeg_read_scanlines(info, &row, 1) == 0) return false;
    }
    return true;
  });
  return pixels;
}

inline Bytes bytes_of(const Pixels& file) { return as_bytes(file.data(), file.size()); }

// For one file.
struct OneEntryCache : ContentCache {
  std::optional<std::string> entry;
  int found = 0;

  std::optional<std::string> find(const Fingerprint& /*subject*/) override {
    found += entry ? 1 : 0;
    return entry;
  }
  bool has_room() const override { return true; }
  void keep(const Fingerprint& /*subject*/, Bytes kept) override { entry = kept; }
};

// Nothing if the image is refused.
inline std::optional<Pixels> decode(Bytes file, Size size, const Wanted& wanted,
                                    std::shared_ptr<ContentCache> cache = nullptr) {
  ImageOptions options;
  options.draft = true;
  options.cache = std::move(cache);
  try {
    return copy_of(std::get<ImageView>(
        ImageReader().read(file, options, [&](const ImageInfo& image, int /*max_reduction*/) {
          if (!(image.size == size)) throw DataError("the size was damaged");
          return wanted;
        })));
  } catch (const DataError&) {
    return std::nullopt;
  }
}

}  // namespace turboloader
