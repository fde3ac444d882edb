// The Python tests compare with Pillow. These put the decoder under the sanitizers.
#include <doctest.h>

#include <algorithm>

#include "codecs/image/png_samples.h"
#include "jpegs.h"
#include "pngs.h"

namespace turboloader {
namespace {

int predicted(int filter, int left, int up, int corner) {
  const std::array near{left, up, corner};
  const auto is_nearer = [target = left + up - corner](int a, int b) {
    return std::abs(target - a) < std::abs(target - b);
  };
  const int paeth = *std::min_element(near.begin(), near.end(), is_nearer);
  return std::array{0, left, up, (left + up) / 2, paeth}.at(filter);
}

// Gives each row any filter.
std::string filtered(const std::vector<Pixels>& rows, size_t pixel_bytes, Dice& dice) {
  std::string stored;
  const int highest = dice.between(0, 5) == 0 ? 0 : 4;
  for (size_t y = 0; y < rows.size(); ++y) {
    const int filter = dice.between(0, highest);
    stored += static_cast<char>(filter);
    for (size_t x = 0; x < rows[y].size(); ++x) {
      const auto before = [&](size_t up, size_t left) {
        return y < up || x < left ? 0 : rows[y - up][x - left];
      };
      const int guess =
          predicted(filter, before(0, pixel_bytes), before(1, 0), before(1, pixel_bytes));
      stored += static_cast<char>(rows[y][x] - guess);
    }
  }
  return stored;
}

// `samples` has a byte for each sample of under 8 bits.
std::string stored_rows(const ImageView& samples, PngFormat format, Dice& dice) {
  const std::array<Bytes, 8> pattern{"16462646", "77777777", "56565656", "77777777",
                                     "36463646", "77777777", "56565656", "77777777"};
  const int bits = std::min<int>(format.bits, 8);
  std::string stored;
  for (char pass = '1'; pass <= '7'; ++pass) {
    std::vector<Pixels> rows;
    for (int y = 0; y < samples.size.height; ++y) {
      Pixels row;
      int used = 0;
      for (int i = 0; i < samples.size.width * samples.channels; ++i) {
        if ((format.is_interlaced ? pattern[y % 8][i / samples.channels % 8] : '1') != pass)
          continue;
        if (used % 8 == 0) row.push_back(0);
        row.back() |= samples.row(y)[i] << (8 - bits - used % 8);
        used += bits;
      }
      if (!row.empty()) rows.push_back(row);
    }
    stored += filtered(rows, samples.channels, dice);
  }
  return stored;
}

}  // namespace

TEST_CASE("a crop of any kind of PNG has the samples that were written") {
  // Each has its bits, its colour type, and the bytes of a pixel.
  const std::vector<std::array<uint8_t, 3>> kinds{{1, 0, 1},  {2, 0, 1}, {4, 0, 1},  {8, 0, 1},
                                                  {16, 0, 2}, {8, 2, 3}, {16, 2, 6}, {8, 4, 2},
                                                  {16, 4, 4}, {8, 6, 4}, {16, 6, 8}};
  Dice dice(3);
  for (size_t round = 0; round < 660; ++round) {
    const auto [bits, color_type, pixel_bytes] = kinds[round % kinds.size()];
    const PngFormat format{bits, color_type, dice.coin()};
    const int most = dice.coin() ? 9 : 80;
    const ImageInfo info{{dice.between(1, most), dice.between(1, most)}, pixel_bytes};
    Pixels values = any_pixels(dice, info.bytes());
    for (uint8_t& value : values) value &= (1 << bits) - 1;
    const ImageView samples = ImageView::packed(info, values.data());
    const std::string file = png_of(info.size, format, {}, stored_rows(samples, format, dice));
    for (const Rect& region : {dice.rect_in(info.size), Rect::covering(info.size)}) {
      DecoderTools tools;
      const ImageView found = png::read_samples(png::Header::read(file), region, tools);
      INFO("round ", round);
      REQUIRE((copy_of(found) == copy_of(samples.crop(region))));
    }
  }
}

TEST_CASE("a damaged PNG is refused for any crop, unless only a spare checksum was hit") {
  Dice dice(4);
  int refused = 0;
  for (int round = 0; round < 200; ++round) {
    const Size size{dice.between(20, 60), dice.between(20, 60)};
    const Pixels rgb = dice.bytes(size_t{3} * size.width * size.height);
    const PngFormat format{8, 2, dice.coin()};
    const std::string file = png_of(
        size, format, {}, stored_rows(ImageView::packed({size, 3}, rgb.data()), format, dice));
    const Pixels broken = damaged({file.begin(), file.end()}, dice);
    const Rect region = dice.rect_in(size);
    const auto found = decode(bytes_of(broken), size, {region});
    if (found) REQUIRE((found == crop(rgb, size, region)));
    refused += found ? 0 : 1;
  }
  CHECK(refused > 190);
}

TEST_CASE("an unknown filter below the crop is noticed") {
  using namespace std::string_view_literals;
  const auto first_pixel = [](Bytes rows) {
    return decode(png_of({1, 2}, {8, 0, false}, {}, rows), {1, 2}, {{0, 0, 1, 1}});
  };
  CHECK((first_pixel("\0\7\4\0"sv) == Pixels{7, 7, 7}));
  CHECK(!first_pixel("\0\7\5\0"sv));
}

}  // namespace turboloader
