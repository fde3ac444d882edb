// Pillow's arithmetic on 8-bit levels, a pixel at a time. The GPU's kernels include this too.
#pragma once

#include <cstdint>

namespace turboloader {

// Fit says how a table of levels is fitted to an image.
enum class Fit : uint8_t { kNone, kContrast, kStretch, kEqualize };

constexpr uint8_t clamp_level(int level) {
  return static_cast<uint8_t>(level < 0 ? 0 : level > 255 ? 255 : level);
}

// a * b / 255, correctly rounded, for two 8-bit values.
constexpr uint8_t multiply_levels(unsigned a, unsigned b) {
  const unsigned product = a * b + 128;
  return static_cast<uint8_t>((product + (product >> 8)) >> 8);
}

// The level whose product with `alpha` is `weighted`.
constexpr uint8_t divide_levels(unsigned weighted, unsigned alpha) {
  const unsigned level = alpha == 0 || alpha == 255 ? weighted : 255 * weighted / alpha;
  return static_cast<uint8_t>(level < 255 ? level : 255);
}

// ITU-R 601 luma, in 16-bit fixed point.
constexpr uint8_t luma_of(unsigned red, unsigned green, unsigned blue) {
  return static_cast<uint8_t>((red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16);
}

// Moves `level` away from `base`, or towards it.
constexpr uint8_t enhance_level(int level, int base, float factor) {
  const float moved = static_cast<float>(base) + factor * static_cast<float>(level - base);
  return clamp_level(static_cast<int>(moved));
}

// Spreads the levels from `least` to `most`, which differ, over the whole scale.
constexpr uint8_t stretch_level(int level, int least, int most) {
  const double scale = 255.0 / (most - least);
  return clamp_level(static_cast<int>(level * scale - least * scale));
}

// Pillow computes a hue in floats and truncates it. Where the true hue is a whole number, it gets
// this much less. One step of hue is six levels of a colour, so we must agree.
constexpr int hue_shortfall(int hue) {
  const auto among = [hue](int first, int last, int step) {
    return hue >= first && hue <= last && (hue - first) % step == 0;
  };
  const bool falls_short = among(1, 31, 1) || among(88, 104, 4) || among(129, 149, 2) ||
                           among(153, 209, 4) || among(176, 184, 8);
  return falls_short ? 1 : 0;
}

// Converts to 8-bit hue, saturation and value, adds `shift` to the hue, and converts back.
constexpr void shift_hue_of(uint8_t& red, uint8_t& green, uint8_t& blue, int shift) {
  const int r = red;
  const int g = green;
  const int b = blue;
  const int most = r > g ? (r > b ? r : b) : (g > b ? g : b);
  const int chroma = most - (r < g ? (r < b ? r : b) : (g < b ? g : b));
  if (chroma == 0) return;

  // Round the colour wheel, in which each sixth is `chroma` long.
  const int way = r == most   ? g - b + (g < b ? 6 * chroma : 0)
                  : g == most ? 2 * chroma + b - r
                              : 4 * chroma + r - g;
  int hue = 85 * way / (2 * chroma);
  if (hue * 2 * chroma == 85 * way) hue -= hue_shortfall(hue);
  hue = (hue + shift) % 256;
  const int saturation = 255 * chroma / most;

  const int sixth = 6 * hue / 255;
  const int into = 6 * hue % 255;
  const int kept = 255 * 255 - saturation * (sixth % 2 == 1 ? into : 255 - into);
  const float middle = static_cast<float>(most * kept) * (1.0F / (255 * 255)) + 0.5F;
  const auto high = static_cast<uint8_t>(most);
  const auto mid = static_cast<uint8_t>(middle);
  const uint8_t low = multiply_levels(most, 255 - saturation);
  const auto wheel = [=](int at) { return at == 0 || at == 5 ? high : at % 3 == 1 ? mid : low; };
  red = wheel(sixth % 6);
  green = wheel((sixth + 4) % 6);
  blue = wheel((sixth + 2) % 6);
}

}  // namespace turboloader
