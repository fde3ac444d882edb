// Buffers here have exactly the size that a kernel may touch, so that ASan sees any overrun.
#include "kernels/kernels.h"

#include <doctest.h>

#include <cmath>
#include <cstdlib>
#include <string>

#include "base/half.h"
#include "dice.h"

namespace turboloader {

TEST_CASE("the fastest kernels are those that this run is meant to test") {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread.
  const char* expected = std::getenv("TURBOLOADER_EXPECT_SIMD");
  CHECK(std::string(supported_kernels().front().name) == "scalar");
  if (expected != nullptr) CHECK(std::string(active_kernels().name) == std::string(expected));
}

TEST_CASE("a strip holds its rows on their side") {
  Dice dice(1);
  for (const Kernels& kernels : supported_kernels()) {
    for (size_t width = 1; width < 70; ++width) {
      const int height = dice.between(1, kStripRows);
      const ptrdiff_t stride = static_cast<ptrdiff_t>(width) + dice.between(0, 5);
      const auto rows = dice.bytes((height - 1) * stride + width);
      std::vector<uint8_t> strip(width * kStripRows);
      kernels.to_strip(rows.data(), stride, height, width, strip.data(), kStripRows);
      int wrong = 0;
      for (int y = 0; y < height; ++y) {
        for (size_t x = 0; x < width; ++x) {
          wrong += strip[x * kStripRows + y] != rows[y * stride + x] ? 1 : 0;
        }
      }
      REQUIRE_MESSAGE(wrong == 0, std::string(kernels.name), " at width ", width);
    }
  }
}

TEST_CASE("a strip turns back into rows") {
  Dice dice(2);
  for (const Kernels& kernels : supported_kernels()) {
    for (const ptrdiff_t pitch : {32, 96}) {
      constexpr size_t kWidth = 48;
      const auto strip = dice.bytes((kWidth - 1) * pitch + kStripRows);
      std::vector<uint8_t> rows(kWidth * kStripRows);
      kernels.from_strip(strip.data(), pitch, kWidth, rows.data(), kWidth);
      std::vector<uint8_t> expected;
      for (int y = 0; y < kStripRows; ++y) {
        for (size_t x = 0; x < kWidth; ++x) expected.push_back(strip[x * pitch + y]);
      }
      CHECK_MESSAGE(rows == expected, std::string(kernels.name));
    }
  }
}

TEST_CASE("blending gives the reference's bits for any taps, and clamps") {
  Dice dice(3);
  for (int round = 0; round < 300; ++round) {
    const size_t width = dice.between(1, 100);
    const int count = round % 20 == 19 ? 700 : round % 20;
    const auto lines = dice.bytes(width * (count + 1));
    std::vector<int32_t> weights(count);
    int left = (2 << kWeightBits) - (1 << 17);  // The magnitudes add up to less than two.
    for (int32_t& weight : weights) {
      weight = count == 700 ? dice.between(0, 11000) : dice.between(-left / 3, left);
      left -= std::abs(weight);
    }
    if (count == 1 && dice.coin()) weights[0] = 1 << kWeightBits;
    const std::vector<Tap> taps{{1, count, 0}, {0, count, 0}};
    const bool backwards = dice.coin();
    const uint8_t* first = lines.data() + (backwards ? width * count : 0);
    const ptrdiff_t stride = static_cast<ptrdiff_t>(width) * (backwards ? -1 : 1);

    std::vector<uint8_t> expected;
    for (const Tap& tap : taps) {
      for (size_t x = 0; x < width; ++x) {
        double sum = 0;
        for (int k = 0; k < count; ++k) sum += weights[k] * (first + (tap.first + k) * stride)[x];
        const double level = std::floor(sum / (1 << kWeightBits) + 0.5);
        expected.push_back(static_cast<uint8_t>(std::fmin(std::fmax(level, 0), 255)));
      }
    }
    for (const Kernels& kernels : supported_kernels()) {
      std::vector<uint8_t> out(expected.size());
      kernels.blend(first, stride, width, {taps.data(), taps.size(), weights.data()}, out.data());
      REQUIRE_MESSAGE(out == expected, std::string(kernels.name), " with ", count, " taps");
    }
  }
}

TEST_CASE("two products make the quotient of every level by 255") {
  for (int level = 0; level < 256; ++level) {
    const auto x = static_cast<float>(level);
    REQUIRE(x * kLevelHigh + x * kLevelLow == x / 255);
  }
}

TEST_CASE("normalising gives the reference's result at every length and type") {
#ifdef __arm__
  constexpr int64_t kSlack = 4;  // Units in the last place: there is no vector division.
#else
  constexpr int64_t kSlack = 0;
#endif
  Dice dice(4);
  for (size_t count = 1; count < 300; count += count < 40 ? 1 : 37) {
    const auto levels = dice.bytes(count);
    std::vector<float> mean;
    std::vector<float> deviation;
    for (size_t i = 0; i < count; ++i) {
      mean.push_back(static_cast<float>(dice.between(0, 1000)) / 1000);
      deviation.push_back(static_cast<float>(dice.between(1, 1000)) / 1000);
    }
    const bool is_uniform = dice.between(0, 1) == 1;
    if (is_uniform) {
      mean = std::vector<float>(count, mean.front());
      deviation = std::vector<float>(count, deviation.front());
    }
    const auto compare = [&](DType type, auto bits) {
      const auto run = [&](Normalize* normalize) {
        std::vector<decltype(bits)> out(count);
        normalize(levels.data(), mean.data(), deviation.data(), is_uniform, count, type,
                  reinterpret_cast<uint8_t*>(out.data()));
        return out;
      };
      const auto expected = run(scalar::normalize);
      for (const Kernels& kernels : supported_kernels()) {
        const auto found = run(kernels.normalize);
        for (size_t i = 0; i < count; ++i) {
          REQUIRE(std::abs(int64_t{found[i]} - int64_t{expected[i]}) <= kSlack);
        }
      }
    };
    compare(DType::kFloat32, uint32_t{});
    compare(DType::kFloat16, uint16_t{});
    compare(DType::kBfloat16, uint16_t{});
  }
}

TEST_CASE("normalising wide numbers gives the reference's result at every length and type") {
#ifdef __arm__
  constexpr int64_t kSlack = 4;
#else
  constexpr int64_t kSlack = 0;
#endif
  Dice dice(5);
  for (size_t count = 1; count < 200; count += count < 40 ? 1 : 37) {
    const auto integers = dice.bytes(2 * count);
    std::vector<float> floats(count);
    for (float& value : floats) value = static_cast<float>(dice.between(0, 9999));
    const auto compare = [&](DType from, const void* values, DType to, auto bits) {
      const auto run = [&](NormalizeWide* normalize) {
        std::vector<decltype(bits)> out(count);
        normalize(from, static_cast<const uint8_t*>(values), count, 0.3F, 7.1F, to,
                  reinterpret_cast<uint8_t*>(out.data()));
        return out;
      };
      const auto expected = run(scalar::normalize_wide);
      for (const Kernels& kernels : supported_kernels()) {
        const auto found = run(kernels.normalize_wide);
        for (size_t i = 0; i < count; ++i) {
          REQUIRE(std::abs(int64_t{found[i]} - int64_t{expected[i]}) <= kSlack);
        }
      }
    };
    for (const DType from : {DType::kUint16, DType::kInt16, DType::kFloat32}) {
      const void* values = floats.data();
      if (from != DType::kFloat32) values = integers.data();
      compare(from, values, DType::kFloat32, uint32_t{});
      compare(from, values, DType::kFloat16, uint16_t{});
      compare(from, values, DType::kBfloat16, uint16_t{});
    }
  }
}

TEST_CASE("unstuffing drops the zero after each 0xff, and stops at a marker") {
  Dice dice(9);
  for (int round = 0; round < 2000; ++round) {
    std::vector<uint8_t> plain = dice.bytes(dice.between(1, 600));
    std::vector<uint8_t> stuffed;
    const int rarity = 1 << dice.between(0, 8);
    for (uint8_t& byte : plain) {
      if (dice.between(1, rarity) == 1) byte = 0xff;
      stuffed.push_back(byte);
      if (byte == 0xff) stuffed.push_back(0);
    }
    const size_t end = stuffed.size();
    if (dice.coin()) stuffed.push_back(0xff);
    if (stuffed.size() > end) stuffed.resize(stuffed.size() + dice.between(0, 200), 0xd9);
    stuffed.shrink_to_fit();
    for (const Kernels& kernels : supported_kernels()) {
      std::vector<uint8_t> out(stuffed.size());
      const Unstuffed done = kernels.unstuff(stuffed.data(), stuffed.size(), out.data());
      out.resize(done.written);
      REQUIRE(done.read == end);
      REQUIRE((out == plain));
    }
  }
}

TEST_CASE("unfiltering gives the reference's bytes, also where guesses tie") {
  Dice dice(8);
  for (int round = 0; round < 300; ++round) {
    const size_t pixel_bytes = dice.between(1, 8);
    const size_t width = dice.between(1, 60);
    const size_t zeros = (2 * pixel_bytes + 1) * kStripRows;
    std::vector<uint8_t> stored = dice.bytes(zeros + width * kStripRows);
    const int mask = dice.coin() ? 0xff : 0x81;
    for (size_t i = 0; i < stored.size(); ++i) stored[i] &= i < zeros ? 0 : mask;
    std::vector<PngFilter> filters(kStripRows);
    for (size_t y = 1; y < filters.size(); ++y) {
      filters[y] = dice.coin() ? PngFilter::kPaeth : static_cast<PngFilter>(dice.between(0, 3));
    }
    std::vector<uint8_t> expected = stored;
    scalar::unfilter(&expected[zeros], width, pixel_bytes, filters.data());
    for (const Kernels& kernels : supported_kernels()) {
      std::vector<uint8_t> strip = stored;
      kernels.unfilter(&strip[zeros], width, pixel_bytes, filters.data());
      REQUIRE_MESSAGE(strip == expected, std::string(kernels.name));
    }
  }
}

TEST_CASE("half floats round to even, overflow and underflow as IEEE 754 says") {
  CHECK(to_float16(1) == 0x3c00);
  CHECK(to_float16(-2) == 0xc000);
  CHECK(to_float16(1 + 0x1p-11F) == 0x3c00);
  CHECK(to_float16(1 + 0x3p-11F) == 0x3c02);
  CHECK(to_float16(65519) == 0x7bff);
  CHECK(to_float16(65520) == 0x7c00);
  CHECK(to_float16(0x1p-24F) == 1);
  CHECK(to_float16(0x1p-25F) == 0);
  CHECK(to_float16(0x1.1p-25F) == 1);
  CHECK(to_float16(NAN) == 0x7e00);
  CHECK(to_bfloat16(1 + 0x1p-8F) == 0x3f80);
  CHECK(to_bfloat16(1 + 0x3p-8F) == 0x3f82);
  CHECK(to_bfloat16(NAN) == 0x7fc0);
}

}  // namespace turboloader
