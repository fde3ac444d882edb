#include "transforms/color_steps.h"

#include <cmath>

namespace turboloader::steps {

void Adjust::plan(Planner& planner, Draws draws) const {
  const double drawn = uniform(amount, draws);
  const auto factor = static_cast<float>(drawn);
  switch (what) {
    case Adjustment::kBrightness:
      return planner.look_up(enhancing_table(0, factor));
    case Adjustment::kContrast:
      return planner.recolor(effects::Retone{Fit::kContrast, factor});
    case Adjustment::kSaturation:
      return planner.recolor(effects::Saturate{factor});
    case Adjustment::kSharpness:
      return planner.recolor(effects::Sharpen{factor});
    case Adjustment::kHue:
      return planner.recolor(effects::TurnHue{static_cast<uint8_t>(static_cast<int>(drawn * 255))});
    case Adjustment::kSolarize:
      return planner.look_up(
          tabulate([=](int level) { return level < drawn ? level : 255 - level; }));
    case Adjustment::kPosterize:
      return planner.look_up(
          tabulate([=](int level) { return level & 0xff00 >> static_cast<int>(drawn); }));
    case Adjustment::kAutocontrast:
      return planner.recolor(effects::Retone{Fit::kStretch});
    case Adjustment::kEqualize:
      return planner.recolor(effects::Retone{Fit::kEqualize});
  }
}

void RandomErase::plan(Planner& planner, Draws draws) const {
  const Size image = planner.size();
  for (int attempt = 0; attempt < 10; ++attempt) {
    const Size lying = draw_shape(image, scale, ratio, draws);
    const Size shape{lying.height, lying.width};  // Here the ratio is height over width.
    if (shape.width < image.width && shape.height < image.height) {
      Erasure erasure{place_randomly(shape, image, draws), value.value_or(PerChannel{}), {}};
      if (!value) erasure.noise = Key{draws.bits()};
      planner.erase(erasure);
      return;
    }
  }
}

void GridMask::plan(Planner& planner, Draws draws) const {
  const int period = least_period + static_cast<int>(draws.below(most_period - least_period + 1));
  const auto left = static_cast<int>(draws.below(period));
  const auto top = static_cast<int>(draws.below(period));
  const int side = period - static_cast<int>(std::nearbyint(period * kept));
  planner.erase({Rect::covering(planner.size()), value, {}, {period, side, left, top}});
}

}  // namespace turboloader::steps
