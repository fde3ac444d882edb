// Buffers here have exactly the size that a kernel may touch, so that ASan sees any overrun.
#include <doctest.h>

#include <array>
#include <string>
#include <tuple>

#include "dice.h"
#include "kernels/kernels.h"

namespace turboloader {
namespace {

struct Colors {
  std::vector<uint8_t> red;
  std::vector<uint8_t> green;
  std::vector<uint8_t> blue;

  Rgb planes() { return {red.data(), green.data(), blue.data()}; }
  bool operator==(const Colors& other) const {
    return red == other.red && green == other.green && blue == other.blue;
  }
};

// `result(kernels, dice, count)` must not depend on the kernels, at any count.
template <class Result>
void check_alike(Result result, size_t longest = 100) {
  const std::vector<Kernels> all = supported_kernels();
  for (size_t count = 1; count <= longest; count += 1 + count / 100 * count) {
    const auto with = [&](const Kernels& kernels) {
      Dice dice(count);
      return result(kernels, dice, count);
    };
    const bool is_alike = with(all.back()) == with(all.front());
    REQUIRE_MESSAGE(is_alike, std::string(all.back().name), " at a count of ", count);
  }
}

Colors any_colors(Dice& dice, size_t count) {
  return {dice.bytes(count), dice.bytes(count), dice.bytes(count)};
}

}  // namespace

TEST_CASE("splitting channels gives the reference's planes") {
  check_alike([](const Kernels& kernels, Dice& dice, size_t count) {
    Colors colors = any_colors(dice, count);
    kernels.split_rgb(dice.bytes(3 * count).data(), count, colors.planes());
    return colors;
  });
}

TEST_CASE("a table gives the reference's levels") {
  check_alike(
      [](const Kernels& kernels, Dice& dice, size_t count) {
        auto levels = dice.bytes(count);
        kernels.look_up(dice.bytes(256).data(), count, levels.data());
        return levels;
      },
      4000);
}

TEST_CASE("reversing and folding give the reference's levels") {
  check_alike([](const Kernels& kernels, Dice& dice, size_t count) {
    std::vector<uint8_t> levels(count);
    kernels.reverse(dice.bytes(count).data(), count, levels.data());
    const int kept = std::array{-1, 255, dice.between(0, 254)}[count % 3];
    kernels.fold(kept, 0xff << dice.between(0, 3), count, levels.data());
    return levels;
  });
}

TEST_CASE("a summary is the reference's, and its sum does not overflow") {
  check_alike(
      [](const Kernels& kernels, Dice& dice, size_t count) {
        const auto levels = count > 1000 ? std::vector<uint8_t>(count, 255) : dice.bytes(count);
        const Summary summary = kernels.summarize(levels.data(), count);
        return std::tuple{summary.sum, summary.least, summary.most};
      },
      100'000);
}

TEST_CASE("enhancing gives the reference's levels at any factor") {
  check_alike([](const Kernels& kernels, Dice& dice, size_t count) {
    auto levels = dice.bytes(count);
    const float factor = count % 9 == 0 ? 1e6F : static_cast<float>(dice.between(0, 300)) / 99;
    kernels.enhance(dice.bytes(count).data(), factor, count, levels.data());
    return levels;
  });
}

TEST_CASE("smoothing gives the reference's levels") {
  check_alike([](const Kernels& kernels, Dice& dice, size_t count) {
    const int stride = dice.between(3, 40);
    auto levels = dice.bytes(count + 2 * stride + 2);
    for (uint8_t& level : levels) level |= count % 2 == 0 ? 0xfc : 0;  // The largest sums too.
    std::vector<uint8_t> out(count);
    kernels.smooth(levels.data() + stride + 1, stride, count, out.data());
    return out;
  });
}

TEST_CASE("luma and hue are the reference's") {
  const auto both = [](const Kernels& kernels, Colors colors, uint8_t shift) {
    std::vector<uint8_t> luma(colors.red.size());
    kernels.luma(colors.planes(), luma.size(), luma.data());
    kernels.shift_hue(shift, luma.size(), colors.planes());
    return std::pair{luma, colors};
  };
  check_alike([&](const Kernels& kernels, Dice& dice, size_t count) {
    return both(kernels, any_colors(dice, count), dice.between(0, 255));
  });

  // Every pair of levels, beside black and white, reaches every quotient that the hue needs.
  Colors edges;
  for (int n = 0; n < 6 << 16; ++n) {
    const std::array<int, 3> levels{n & 255, n >> 8 & 255, (n >> 16) % 2 * 255};
    edges.red.push_back(levels[(n >> 17) % 3]);
    edges.green.push_back(levels[((n >> 17) + 1) % 3]);
    edges.blue.push_back(levels[((n >> 17) + 2) % 3]);
  }
  const bool is_alike =
      both(active_kernels(), edges, 77) == both(supported_kernels()[0], edges, 77);
  CHECK(is_alike);
}

TEST_CASE("coefficients get the reference's places, and leave zeros") {
  check_alike(
      [](const Kernels& kernels, Dice& dice, size_t /*count*/) {
        std::vector<int16_t> stream(64);
        std::vector<int16_t> block(64);
        for (int16_t& value : stream) value = static_cast<int16_t>(dice.between(-30000, 30000));
        kernels.unzigzag(stream.data(), block.data());
        return std::pair{stream, block};
      },
      3);
}

TEST_CASE("blocks get the reference's levels, overflowing ones too, and leave zeros") {
  check_alike([](const Kernels& kernels, Dice& dice, size_t count) {
    constexpr size_t kMcuStep = 192;
    const size_t pairs = dice.between(0, 1);
    const size_t blocks = (count + kBlockGroup - 1) / kBlockGroup * kBlockGroup;
    std::vector<int16_t> stream(kMcuStep * blocks);
    const int largest = std::array{30, 90, 32767}[count % 3];
    for (size_t n = 0; n < stream.size(); ++n) {
      const bool is_used = n % 64 < 2 || n / 64 % 5 != 0;  // Every fifth block is flat.
      stream[n] = static_cast<int16_t>(is_used ? dice.between(-largest, largest) : 0);
    }
    std::array<uint16_t, 64> quantization{};
    for (uint16_t& step : quantization) step = dice.between(1, count % 3 == 0 ? 3 : largest);
    std::vector<uint8_t> levels(64 * blocks);
    kernels.transform_blocks({stream.data(), kMcuStep, pairs}, count, quantization.data(),
                             levels.data(), static_cast<ptrdiff_t>(8 * blocks));
    return std::pair{stream, levels};
  });
}

TEST_CASE("chroma is upsampled and converted as by the reference") {
  check_alike([](const Kernels& kernels, Dice& dice, size_t count) {
    const size_t room = (count + kLevelGroup - 1) / kLevelGroup * kLevelGroup;
    const std::vector<uint8_t> near = dice.bytes(room + 2);
    const std::vector<uint8_t> far = dice.bytes(room + 2);
    Colors colors{dice.bytes(2 * room), dice.bytes(2 * room), dice.bytes(2 * room)};
    kernels.upsample(&near[1], dice.coin() ? &far[1] : nullptr, count, colors.green.data());
    kernels.ycc_to_rgb(colors.planes(), 2 * count);
    for (auto* plane : {&colors.red, &colors.green, &colors.blue}) plane->resize(2 * count);
    return colors;
  });
}

TEST_CASE("noise has the reference's bits") {
  check_alike(
      [](const Kernels& kernels, Dice& dice, size_t count) {
        std::vector<float> normals((count + kNoiseGroup - 1) / kNoiseGroup * kNoiseGroup);
        kernels.normals(Key::mix(count), dice.between(0, 1 << 30), count, normals.data());
        normals.resize(count);
        return normals;
      },
      100'000);
}

}  // namespace turboloader
