// The Python tests compare with Pillow. These put the decoders under the sanitizers.
#include <doctest.h>
#include <png.h>

#include <algorithm>

#include "codecs/orientation.h"
#include "jpegs.h"

namespace turboloader {
namespace {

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

TEST_CASE("a JPEG's crop is libjpeg's whole image, cropped, with an index or without") {
  Dice dice(1);
  int indexed = 0;
  for (int round = 0; round < 400; ++round) {
    const Size size{dice.between(1, 260), dice.between(1, 120)};
    const Pixels file = any_jpeg(dice, size);
    const int by = 1 << std::max(dice.between(-3, 3), 0);
    const Size small = reduced(size, by);
    const Pixels whole = reference(bytes_of(file), size, by);
    const auto memo = std::make_shared<OneNote>();
    for (const Rect& region :
         {dice.rect_in(small), dice.rect_in(small), dice.rect_in(small), Rect::covering(small),
          Rect{small.width - 1, small.height - 1, 1, 1}}) {
      INFO("round ", round);
      REQUIRE((decode(bytes_of(file), size, {region, by}) == crop(whole, small, region)));
      REQUIRE((decode(bytes_of(file), size, {region, by}, memo) == crop(whole, small, region)));
    }
    indexed += memo->found == 4 ? 1 : 0;
  }
  CHECK(indexed > 100);
}

TEST_CASE("a damaged JPEG is refused for every crop, or decoded as libjpeg does for every crop") {
  Dice dice(2);
  int refused = 0;
  int indexed = 0;
  constexpr int kRounds = 1500;
  for (int round = 0; round < kRounds; ++round) {
    const Size size{dice.between(60, 120), dice.between(60, 120)};
    const Pixels file = damaged(any_jpeg(dice, size), dice);
    const Rect region = dice.rect_in(size);
    const auto memo = std::make_shared<OneNote>();
    const auto part = decode(bytes_of(file), size, {region}, memo);
    const auto whole = decode(bytes_of(file), size, {Rect::covering(size)}, memo);
    INFO("round ", round);
    REQUIRE(whole.has_value() == part.has_value());
    if (whole) {
      REQUIRE((whole == reference(bytes_of(file), size)));
      REQUIRE((part == crop(*whole, size, region)));
    } else {
      ++refused;
    }
    indexed += memo->found;
  }
  CHECK(refused > kRounds / 10);
  CHECK(refused < kRounds / 2);
  CHECK(indexed > kRounds / 20);
}

TEST_CASE("a PNG's crop is right, and damage anywhere is noticed") {
  Dice dice(3);
  for (int round = 0; round < 200; ++round) {
    const Size size{dice.between(20, 60), dice.between(20, 60)};
    const Pixels rgb = dice.bytes(size_t{3} * size.width * size.height);
    const Pixels file = png_of(rgb, size);
    const Rect region = dice.rect_in(size);
    REQUIRE((decode(bytes_of(file), size, {region}) == crop(rgb, size, region)));
    const Pixels broken = damaged(file, dice);
    if (broken != file) REQUIRE(!decode(bytes_of(broken), size, {region}));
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
