// The Python tests compare with Pillow. These put the decoders under the sanitizers.
#include <doctest.h>
#include <png.h>

#include <cstdlib>
#include <optional>
#include <string>

#include "codecs/image_reader.h"
#include "codecs/libjpeg.h"
#include "codecs/orientation.h"
#include "dice.h"

namespace turboloader {
namespace {

using Pixels = std::vector<uint8_t>;

Pixels any_pixels(Dice& dice, size_t count) {
  Pixels pixels = dice.bytes(count);
  const int roughness = 1 << dice.between(2, 8);
  for (size_t i = 0; i < count; ++i)
    pixels[i] = static_cast<uint8_t>(i / 97 + pixels[i] % roughness);
  return pixels;
}

Pixels any_jpeg(Dice& dice, Size size) {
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
  info.comp_info[0].h_samp_factor = dice.between(1, 4);
  info.comp_info[0].v_samp_factor = dice.between(1, 2);
  info.optimize_coding = dice.coin() ? TRUE : FALSE;
  info.restart_interval = dice.between(0, 5) == 0 ? dice.between(1, 9) : 0;
  if (dice.between(0, 5) == 0) jpeg_simple_progression(&info);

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

Pixels png_of(const Pixels& rgb, Size size) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = size.width;
  image.height = size.height;
  image.format = PNG_FORMAT_RGB;
  png_alloc_size_t length = 2 * rgb.size() + 1000;
  Pixels file(length);
  REQUIRE(png_image_write_to_memory(&image, file.data(), &length, 0, rgb.data(), 0, nullptr) != 0);
  return {file.data(), file.data() + length};
}

Pixels copy_of(const ImageView& view) {
  Pixels pixels;
  for (int y = 0; y < view.size.height; ++y) {
    pixels.insert(pixels.end(), view.row(y), view.row(y) + view.row_bytes());
  }
  return pixels;
}

// Nothing if the image is refused.
std::optional<Pixels> decode(const Pixels& file, Size size, const Rect& region) {
  ImageOptions options;
  options.exif = true;
  try {
    ImageReader reader;
    return copy_of(reader.read(as_bytes(file.data(), file.size()), options,
                               [&](const ImageInfo& image, int /*max_reduction*/) {
                                 if (!(image.size == size)) throw DataError("the size was damaged");
                                 return Wanted{region};
                               }));
  } catch (const DataError&) {
    return std::nullopt;
  }
}

// The whole image, by libjpeg alone.
Pixels reference(const Pixels& file, Size size) {
  jpeg::Decompressor jpeg(as_bytes(file.data(), file.size()));
  Pixels pixels(size_t{3} * size.width * size.height);
  jpeg->out_color_space = JCS_RGB;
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

Pixels crop(const Pixels& rgb, Size size, const Rect& region) {
  return copy_of(ImageView::packed({size, 3}, rgb.data()).crop(region));
}

Pixels damaged(Pixels file, Dice& dice) {
  const auto anywhere = [&] { return dice.between(0, static_cast<int>(file.size()) - 1); };
  if (dice.between(0, 4) == 0) return {file.begin(), file.begin() + anywhere()};
  for (int hits = dice.between(1, 3); hits > 0; --hits) {
    const int at = dice.between(0, 3) == 0 ? anywhere() % 600 : anywhere();
    file[at] = static_cast<uint8_t>(dice.between(0, 255));
  }
  return file;
}

}  // namespace

TEST_CASE("a JPEG's crop is libjpeg's whole image, cropped") {
  Dice dice(1);
  for (int round = 0; round < 400; ++round) {
    const Size size{dice.between(1, 200), dice.between(1, 120)};
    const Pixels file = any_jpeg(dice, size);
    const Pixels whole = reference(file, size);
    for (const Rect& region : {Rect::covering(size), dice.rect_in(size), dice.rect_in(size),
                               Rect{size.width - 1, size.height - 1, 1, 1}}) {
      REQUIRE_MESSAGE((decode(file, size, region) == crop(whole, size, region)), "round ", round);
    }
  }
}

TEST_CASE("a damaged JPEG is refused for every crop, or decoded as libjpeg does for every crop") {
  Dice dice(2);
  int refused = 0;
  constexpr int kRounds = 1500;
  for (int round = 0; round < kRounds; ++round) {
    const Size size{dice.between(60, 120), dice.between(60, 120)};
    const Pixels file = damaged(any_jpeg(dice, size), dice);
    const Rect region = dice.rect_in(size);
    const auto whole = decode(file, size, Rect::covering(size));
    const auto part = decode(file, size, region);
    INFO("round ", round);
    REQUIRE(whole.has_value() == part.has_value());
    if (whole) {
      REQUIRE((whole == reference(file, size)));
      REQUIRE((part == crop(*whole, size, region)));
    } else {
      ++refused;
    }
  }
  CHECK(refused > kRounds / 10);
  CHECK(refused < kRounds / 2);
}

TEST_CASE("a PNG's crop is right, and damage anywhere is noticed") {
  Dice dice(3);
  for (int round = 0; round < 200; ++round) {
    const Size size{dice.between(20, 60), dice.between(20, 60)};
    const Pixels rgb = dice.bytes(size_t{3} * size.width * size.height);
    const Pixels file = png_of(rgb, size);
    const Rect region = dice.rect_in(size);
    REQUIRE((decode(file, size, region) == crop(rgb, size, region)));
    const Pixels broken = damaged(file, dice);
    if (broken != file) REQUIRE(!decode(broken, size, region));
  }
}

TEST_CASE("an EXIF block is read within its bounds, however short") {
  using namespace std::string_view_literals;
  const Bytes block = "MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0"sv;
  CHECK((exif_orientation(block) == 6));
  for (size_t length = 0; length < block.size(); ++length) {
    const Pixels cut(block.begin(), block.begin() + length);
    CHECK(!exif_orientation(as_bytes(cut.data(), cut.size())));
  }
}

}  // namespace turboloader
