#include <doctest.h>

#include <algorithm>
#include <string>

#include "base/error.h"
#include "dice.h"
#include "transforms/box_blur.h"
#include "transforms/pipeline.h"
#include "transforms/runner.h"

namespace turboloader {
namespace {

struct Picture {
  ImageInfo info;
  std::vector<uint8_t> pixels;
};

Plan plan_of(const std::vector<Step>& steps, const ImageInfo& info,
             Layout layout = Layout::kInterleaved) {
  return Pipeline{steps, DType::kFloat32, layout}.plan(info, {}, 1 << 30);
}

// The runner is given a copy of only the region that it asked for, as a decoder would give it.
Picture run(const std::vector<Step>& steps, const Picture& input, Runner& runner,
            Layout layout = Layout::kInterleaved) {
  const Rect region = runner.prepare(plan_of(steps, input.info, layout));
  const ImageView part = ImageView::packed(input.info, input.pixels.data()).crop(region);
  std::vector<uint8_t> copy(part.bytes());
  for (int y = 0; y < region.height; ++y) {
    std::copy_n(part.row(y), part.row_bytes(), &copy[y * part.row_bytes()]);
  }
  Picture output{runner.plan().output(), std::vector<uint8_t>(runner.plan().output().bytes())};
  runner.run(ImageView::packed(part, copy.data()), output.pixels.data());
  return output;
}

Step any_step(Dice& dice) {
  const Size size{dice.between(1, 70), dice.between(1, 70)};
  switch (dice.between(0, 3)) {
    case 0:
      return steps::Resize{size, static_cast<Interpolation>(dice.between(0, 5))};
    case 1:
      return steps::CenterCrop{size};
    case 2:
      return steps::RandomFlip{dice.coin(), 1};
    default:
      return steps::Pad{
          {dice.between(0, 9), dice.between(0, 9), dice.between(0, 40), dice.between(0, 40)},
          {static_cast<PadMode>(dice.between(0, 3)), {{77}}}};
  }
}

// It draws nothing that matters, so it does the same wherever it stands in a pipeline.
Step any_effect(Dice& dice) {
  using namespace steps;
  const auto fixed = [](double value) { return Range{value, value}; };
  const double share = dice.between(0, 100) / 100.0;
  const auto interpolation = static_cast<Interpolation>(dice.between(0, 2));
  const Border border{PadMode::kConstant, {{200}}};
  switch (dice.between(0, 8)) {
    case 0:
      return RandomRotation{fixed(share * 360), dice.coin(), {}, interpolation, border};
    case 1:
      return RandomAffine{fixed(9), {}, fixed(0.01 + 3 * share), fixed(share * 90),
                          {},       {}, interpolation,           border};
    case 2:
      return Shift{{dice.between(-99, 99), dice.between(-9, 9)}, false, border};
    case 3:
      return GaussianBlur{{dice.between(0, 9) * 2 + 1, 5}, fixed(0.1 + 4 * share)};
    case 4:
      return Grayscale{std::array{0, 1, 3}[dice.between(0, 2)]};
    case 5:
      return ExactWarp{{share, 0.3, -4, -0.1, 1, 2, dice.coin() ? 0 : 0.01, 0},
                       {dice.between(1, 70), dice.between(1, 70)},
                       interpolation,
                       border};
    default:
      const auto what = static_cast<Adjustment>(dice.between(0, 8));
      constexpr std::array<double, 9> kLargest{2, 2, 2, 2, 0.5, 255, 8};
      return Adjust{what, fixed(share * kLargest[static_cast<size_t>(what)])};
  }
}

Picture any_picture(Dice& dice, DType type) {
  const int longest = dice.between(0, 5) == 0 ? 2 : 90;
  ImageInfo info{{dice.between(1, longest), dice.between(1, longest)}, dice.between(1, 5), type};
  info.has_alpha = info.channels == 4 && type == DType::kUint8;
  return {info, dice.bytes(info.bytes())};
}

}  // namespace

TEST_CASE("fused steps give the bits of the same steps one by one, with any kernels") {
  Runner reference(supported_kernels().front());
  for (const Kernels& kernels : supported_kernels()) {
    Runner runner(kernels);
    Dice dice(5);
    for (int round = 0; round < 700; ++round) {
      const Picture input = any_picture(dice, DType::kUint8);
      std::vector<Step> steps;
      Picture expected = input;
      for (int count = dice.between(1, 5); count > 0; --count) {
        const bool has_color = input.info.channels <= 4;
        steps.push_back(has_color && dice.between(0, 2) > 0 ? any_effect(dice) : any_step(dice));
        expected = run({steps.back()}, expected, reference);
      }
      REQUIRE_MESSAGE(run(steps, input, runner).pixels == expected.pixels,
                      std::string(kernels.name), " in round ", round);
    }
  }
}

TEST_CASE("random steps give the reference's bits, on any type") {
  using namespace steps;
  Runner reference(supported_kernels().front());
  Runner runner;
  Dice dice(7);
  for (int round = 0; round < 200; ++round) {
    const Picture input = any_picture(dice, round % 4 != 0 ? DType::kUint8 : DType::kUint16);
    std::vector<Step> steps(dice.between(0, 99), RandomFlip{false, 0});  // To vary the draws.
    steps.emplace_back(RandomPerspective{1, static_cast<Interpolation>(round % 3), {}});
    steps.emplace_back(RandomErase{{0, 1}, {0.3, 3}, {}});
    if (round % 2 == 0) steps.emplace_back(ToTensor{});
    steps.emplace_back(GaussianNoise{0.1, 0.3, dice.coin()});
    steps.emplace_back(RandomErase{{0, 1}, {0.3, 3}, PerChannel{{3}}});
    const auto layout = static_cast<Layout>(dice.between(0, 1));
    REQUIRE(run(steps, input, runner, layout).pixels ==
            run(steps, input, reference, layout).pixels);
  }
}

TEST_CASE("a box blur gives the reference's bits, however far it reaches") {
  BoxBlur reference(supported_kernels().front());
  BoxBlur blur;
  Dice dice(9);
  const auto any_radius = [&] {
    return static_cast<float>(dice.between(0, dice.coin() ? 30 : 10 * kMaxBoxRadius)) / 10;
  };
  for (int round = 0; round < 60; ++round) {
    const Picture input = any_picture(dice, DType::kUint8);
    const ImageView view = ImageView::packed(input.info, input.pixels.data());
    const float across = any_radius();
    const float down = any_radius();
    std::vector<uint8_t> expected(view.bytes());
    std::vector<uint8_t> found(view.bytes());
    reference.run(view, across, down, 1 + round % 3, expected.data());
    blur.run(view, across, down, 1 + round % 3, found.data());
    REQUIRE(found == expected);
  }
}

TEST_CASE("neighbouring tables become one, unless the second must see the image") {
  using steps::Adjustment;
  const auto effects = [](const std::vector<Adjustment>& adjustments) {
    std::vector<Step> steps;
    steps.reserve(adjustments.size());
    for (const Adjustment what : adjustments) steps.emplace_back(steps::Adjust{what, {2, 2}});
    return plan_of(steps, {{9, 9}, 3}).passes.front().effects.size();
  };
  CHECK(effects({Adjustment::kEqualize, Adjustment::kBrightness, Adjustment::kSolarize,
                 Adjustment::kPosterize}) == 1);
  CHECK(effects({Adjustment::kBrightness, Adjustment::kContrast}) == 2);
}

TEST_CASE("planar output holds the values of interleaved output") {
  Runner runner;
  Dice dice(6);
  for (int round = 0; round < 200; ++round) {
    const Picture input = any_picture(dice, round % 2 != 0 ? DType::kUint8 : DType::kInt16);
    std::vector<Step> steps{any_step(dice), any_step(dice)};
    if (round % 4 == 0) steps.insert(steps.begin() + 1, steps::Normalize{{{{0.5}}, {{0.25}}}});
    const Picture interleaved = run(steps, input, runner);

    const size_t item = size_of(interleaved.info.dtype);
    std::vector<uint8_t> expected;
    for (size_t start = 0; start < interleaved.info.pixel_bytes(); start += item) {
      for (size_t at = start; at < interleaved.pixels.size();
           at += interleaved.info.pixel_bytes()) {
        expected.insert(expected.end(), &interleaved.pixels[at], &interleaved.pixels[at] + item);
      }
    }
    REQUIRE(run(steps, input, runner, Layout::kPlanar).pixels == expected);
  }
}

TEST_CASE("the usual recipes are one pass, and two resizes stay two") {
  const ImageInfo photo{{500, 375}, 3};
  const Step resize = steps::ResizeKeepingRatio{256, 0, Interpolation::kBilinear};
  const Step crop =
      steps::RandomResizedCrop{{224, 224}, {0.1, 0.2}, {1, 1}, Interpolation::kBilinear};
  const Step flip = steps::RandomFlip{false, 1};
  const Step normalize = steps::Normalize{};
  CHECK(plan_of({flip, crop, flip, steps::ToTensor{}, normalize}, photo).passes.size() == 1);
  CHECK(plan_of({resize, steps::CenterCrop{{224, 224}}, normalize}, photo).passes.size() == 1);
  CHECK(
      plan_of({steps::RandomCrop{{32, 32}, {4, 4, 4, 4}, false, {}}, flip}, photo).passes.size() ==
      1);
  CHECK(plan_of({resize, crop}, photo).passes.size() == 2);

  // Only what the centre crop shows of the resized image need be decoded.
  const Rect region = Runner().prepare(plan_of({resize, steps::CenterCrop{{224, 224}}}, photo));
  CHECK(region.width == doctest::Approx(224 * 375 / 256.0).epsilon(0.01));
  CHECK(region.height == doctest::Approx(224 * 375 / 256.0).epsilon(0.01));
}

TEST_CASE("a flat image stays flat under the most extreme shrinking") {
  Runner runner;
  const Picture flat{{{60000, 2}, 1}, std::vector<uint8_t>(120000, 201)};
  for (const auto interpolation : {Interpolation::kBilinear, Interpolation::kBicubic}) {
    CHECK(run({steps::Resize{{3, 1}, interpolation}}, flat, runner).pixels ==
          std::vector<uint8_t>(3, 201));
  }
}

TEST_CASE("a plan that would take absurd memory is refused") {
  const Step resize = steps::ResizeKeepingRatio{256, 0, Interpolation::kBilinear};
  CHECK_THROWS_AS(plan_of({resize}, {{1, 60000}, 3}), DataError);
  CHECK(plan_of({resize, steps::CenterCrop{{224, 224}}}, {{1, 60000}, 3}).output().bytes() ==
        224 * 224 * 3);
}

}  // namespace turboloader
