// The Python tests compare with Pillow. These put the decoders under the sanitizers.
#include <doctest.h>

#include <algorithm>

#include "codecs/image/jpeg_index_builder.h"
#include "codecs/image/orientation.h"
#include "jpegs.h"

namespace turboloader {

TEST_CASE("a JPEG's crop is libjpeg's whole image, cropped, with an index or without") {
  Dice dice(1);
  int indexed = 0;
  for (int round = 0; round < 400; ++round) {
    const Size size{dice.between(1, 260), dice.between(1, 120)};
    const Pixels file = any_jpeg(dice, size);
    const int by = 1 << std::max(dice.between(-3, 3), 0);
    const Size small = reduced(size, by);
    const Pixels whole = reference(bytes_of(file), size, by);
    const auto cache = std::make_shared<OneEntryCache>();
    for (const Rect& region :
         {dice.rect_in(small), dice.rect_in(small), dice.rect_in(small), Rect::covering(small),
          Rect{small.width - 1, small.height - 1, 1, 1}}) {
      INFO("round ", round);
      REQUIRE((decode(bytes_of(file), size, {region, by}) == crop(whole, small, region)));
      REQUIRE((decode(bytes_of(file), size, {region, by}, cache) == crop(whole, small, region)));
    }
    indexed += cache->found == 4 ? 1 : 0;
  }
  CHECK(indexed > 80);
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
    const auto cache = std::make_shared<OneEntryCache>();
    const auto part = decode(bytes_of(file), size, {region}, cache);
    const auto whole = decode(bytes_of(file), size, {Rect::covering(size)}, cache);
    INFO("round ", round);
    REQUIRE(whole.has_value() == part.has_value());
    if (whole) {
      REQUIRE((whole == reference(bytes_of(file), size)));
      REQUIRE((part == crop(*whole, size, region)));
    } else {
      ++refused;
    }
    indexed += cache->found;
  }
  CHECK(refused > kRounds / 10);
  CHECK(refused < kRounds / 2);
  CHECK(indexed > kRounds / 20);
}

TEST_CASE(
    "the index builder finds the index that walking the scan finds, or else neither finds one") {
  Dice dice(3);
  Scratch stream;
  Scratch starts;
  std::array<int, 2> outcomes{};
  for (int round = 0; round < 1500; ++round) {
    Pixels file = any_jpeg(dice, {dice.between(60, 300), dice.between(60, 120)});
    for (int flips = dice.between(-1, 2); flips > 0 && file.size() > 1000; --flips) {
      file[dice.between(700, static_cast<int>(file.size()) - 3)] ^= 1 << dice.between(0, 7);
    }
    jpeg::Decompressor jpeg(bytes_of(file));
    const auto data = jpeg.read_scan(stream);
    if (!data) continue;
    jpeg.call([](j_decompress_ptr info) { return jpeg_start_decompress(info) != FALSE; });
    const jpeg::ScanLayout layout = jpeg.scan_layout(jpeg.mcus());
    const auto empty = jpeg::EntryIndex::plan(jpeg.mcus(), file.size());
    if (!empty) continue;
    const auto walked = jpeg::walk_scan(*data, layout, *empty);
    const auto built = jpeg::build_index(*data, layout, *empty, starts);
    INFO("round ", round);
    REQUIRE(walked.has_value() == built.has_value());
    if (walked && built) REQUIRE((walked->stored() == built->stored()));
    ++outcomes[walked ? 1 : 0];
  }
  CHECK(std::min(outcomes[0], outcomes[1]) > 100);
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
