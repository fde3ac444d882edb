// The steps that change values. See steps.h.
#pragma once

#include "transforms/steps.h"

namespace turboloader::steps {

enum class Adjustment : uint8_t {
  kBrightness,  // These four by a factor, of which 1 changes nothing.
  kContrast,
  kSaturation,
  kSharpness,
  kHue,        // The amount is a share of the colour wheel.
  kSolarize,   // Inverts from a threshold up.
  kPosterize,  // Keeps so many bits.
  kAutocontrast,
  kEqualize,
};

struct Adjust {
  Adjustment what;
  Range amount;

  void plan(Planner& planner, Draws draws) const;
};

// MapLevels replaces each level of the colour channels with its entry in the table.
struct MapLevels {
  LevelTable table;

  void plan(Planner& planner) const { planner.look_up(table); }
};

struct Grayscale {
  int channels;  // 0: as many as there are, alpha included.

  void plan(Planner& planner) const {
    planner.recolor(effects::Gray{channels == 0 ? planner.image().channels : channels});
  }
};

struct PermuteColors {
  std::array<uint8_t, 3> order;

  void plan(Planner& planner) const { planner.recolor(effects::PermuteColors{order}); }
};

struct GaussianBlur {
  Size kernel;
  Range sigma;

  void plan(Planner& planner, Draws draws) const { planner.blur(kernel, uniform(sigma, draws)); }
};

struct GaussianNoise {
  float mean;
  float sigma;
  bool clip;

  void plan(Planner& planner, Draws draws) const {
    planner.add_noise({{draws.bits()}, mean, sigma, clip});
  }
};

struct RandomErase {
  Range scale;
  Range ratio;
  std::optional<PerChannel> value;  // Without a value, the box is filled with noise.

  void plan(Planner& planner, Draws draws) const;
};

struct GridMask {
  int least_period;
  int most_period;
  double kept;  // This is the share of a period that lies between two squares.
  PerChannel value;

  void plan(Planner& planner, Draws draws) const;
};

struct ToTensor {
  static void plan(Planner& planner) { planner.to_float(); }
};

struct Normalize {
  Normalization normalization;

  void plan(Planner& planner) const { planner.normalize(normalization); }
};

}  // namespace turboloader::steps
