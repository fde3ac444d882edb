// The parts of a plan that are no resampling along the axes. They work on whole planes.
//
// Those that change colour take uint8 with one or three channels of colour. One more is alpha,
// which they leave alone.
#pragma once

#include <array>
#include <cstdint>
#include <variant>
#include <vector>

#include "base/image.h"
#include "base/random.h"
#include "kernels/warp.h"

namespace turboloader {

enum class Interpolation : uint8_t { kNearest, kBilinear, kBicubic, kLanczos, kBox, kHamming };

// PerChannel has one value for each channel, or one for all.
struct PerChannel {
  std::vector<float> values{0};

  bool fits(size_t channels) const { return values.size() == 1 || values.size() == channels; }
  float operator[](size_t channel) const { return values[values.size() == 1 ? 0 : channel]; }
};

using LevelTable = std::array<uint8_t, 256>;

// The table of `level(i)`.
template <class Level>
constexpr LevelTable tabulate(Level level) {
  LevelTable table{};
  for (int i = 0; i < 256; ++i) table[i] = static_cast<uint8_t>(level(i));
  return table;
}

inline constexpr LevelTable kSameLevels = tabulate([](int level) { return level; });

// Moves each level away from `base`, or towards it, as the `enhance` kernel does.
LevelTable enhancing_table(uint8_t base, float factor);

constexpr int color_channels(const ImageInfo& image) { return image.channels < 3 ? 1 : 3; }

namespace effects {

// Looks each level up: in a table that is fitted to the image, and then in a fixed one. Both take
// one trip over the pixels.
struct Retone {
  Fit fit = Fit::kNone;
  float contrast = 1;
  LevelTable table = kSameLevels;
};

struct Saturate {
  float factor;
};

struct Sharpen {
  float factor;
};

struct TurnHue {
  uint8_t shift;
};

struct PermuteColors {
  std::array<uint8_t, 3> order;  // Each colour of the result is taken from this channel.
};

// Makes `channels` channels, whose colours are all the luma.
struct Gray {
  int channels;
};

// AddNoise works on uint8 or float32. `mean` and `sigma` are shares of the full scale.
struct AddNoise {
  Key key;
  float mean;
  float sigma;
  bool clip;
};

struct Warp {
  Size size;
  Homography map;
  Interpolation interpolation;
  PerChannel fill;
  bool is_exact = false;  // uint8 is filtered in double precision. Only the CPU heeds this.
};

}  // namespace effects

using Effect =
    std::variant<effects::Retone, effects::Saturate, effects::Sharpen, effects::TurnHue,
                 effects::PermuteColors, effects::Gray, effects::AddNoise, effects::Warp>;

// Returns the size and type of an image after an effect.
inline ImageInfo after(const Effect& effect, ImageInfo image) {
  if (const auto* warp = std::get_if<effects::Warp>(&effect)) image.size = warp->size;
  if (const auto* gray = std::get_if<effects::Gray>(&effect)) {
    image.has_alpha = image.has_alpha && gray->channels == image.channels;
    image.channels = gray->channels;
  }
  return image;
}

}  // namespace turboloader
