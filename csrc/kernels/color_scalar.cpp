#include <algorithm>
#include <array>

#include "base/image.h"
#include "kernels/kernels.h"

namespace turboloader {
namespace {

constexpr auto kShortfalls = [] {
  std::array<uint8_t, 256> table{};
  for (int hue = 1; hue <= 31; ++hue) table[hue] = 1;
  for (int hue = 88; hue <= 104; hue += 4) table[hue] = 1;
  for (int hue = 129; hue <= 209; hue += hue < 149 ? 2 : 4) table[hue] = 1;
  table[176] = table[184] = 1;
  return table;
}();

}  // namespace

const uint8_t* const kHueShortfall = kShortfalls.data();

namespace scalar {

void split_rgb(const uint8_t* pixels, size_t count, Rgb planes) {
  for (size_t i = 0; i < count; ++i, pixels += 3) {
    planes.red[i] = pixels[0];
    planes.green[i] = pixels[1];
    planes.blue[i] = pixels[2];
  }
}

void reverse(const uint8_t* levels, size_t count, uint8_t* out) {
  std::reverse_copy(levels, levels + count, out);
}

void look_up(const uint8_t* table, size_t count, uint8_t* levels) {
  for (size_t i = 0; i < count; ++i) levels[i] = table[levels[i]];
}

void fold(int kept, uint8_t mask, size_t count, uint8_t* levels) {
  for (size_t i = 0; i < count; ++i) levels[i] = (levels[i] > kept ? ~levels[i] : levels[i]) & mask;
}

Summary summarize(const uint8_t* levels, size_t count) {
  Summary summary{0, 255, 0};
  for (size_t i = 0; i < count; ++i) {
    summary = {summary.sum + levels[i], std::min(summary.least, levels[i]),
               std::max(summary.most, levels[i])};
  }
  return summary;
}

void luma(Rgb planes, size_t count, uint8_t* out) {
  for (size_t i = 0; i < count; ++i) {
    out[i] = luma_of(planes.red[i], planes.green[i], planes.blue[i]);
  }
}

void enhance(const uint8_t* base, float factor, size_t count, uint8_t* levels) {
  for (size_t i = 0; i < count; ++i) {
    const float level =
        static_cast<float>(base[i]) + factor * static_cast<float>(levels[i] - base[i]);
    levels[i] = static_cast<uint8_t>(std::clamp(static_cast<int>(level), 0, 255));
  }
}

void smooth(const uint8_t* levels, ptrdiff_t stride, size_t count, uint8_t* out) {
  const auto three = [](const uint8_t* at) { return at[-1] + at[0] + at[1]; };
  for (size_t i = 0; i < count; ++i, ++levels) {
    const int sum = three(levels - stride) + three(levels) + three(levels + stride) + 4 * *levels;
    out[i] = static_cast<uint8_t>((sum + 6) / 13);
  }
}

void shift_hue(uint8_t shift, size_t count, Rgb planes) {
  for (size_t i = 0; i < count; ++i) {
    const int r = planes.red[i];
    const int g = planes.green[i];
    const int b = planes.blue[i];
    const int most = std::max({r, g, b});
    const int chroma = most - std::min({r, g, b});
    if (chroma == 0) continue;

    // Round the colour wheel, in which each sixth is `chroma` long.
    const int way = r == most   ? g - b + (g < b ? 6 * chroma : 0)
                    : g == most ? 2 * chroma + b - r
                                : 4 * chroma + r - g;
    int hue = 85 * way / (2 * chroma);
    if (hue * 2 * chroma == 85 * way) hue -= kHueShortfall[hue];
    hue = (hue + shift) % 256;
    const int saturation = 255 * chroma / most;

    const int sixth = 6 * hue / 255;
    const int into = 6 * hue % 255;
    const int kept = 255 * 255 - saturation * (sixth % 2 == 1 ? into : 255 - into);
    const float middle = static_cast<float>(most * kept) * (1.0F / (255 * 255)) + 0.5F;
    const auto high = static_cast<uint8_t>(most);
    const auto mid = static_cast<uint8_t>(middle);
    const uint8_t low = multiply_levels(most, 255 - saturation);
    const std::array<uint8_t, 6> wheel{high, mid, low, low, mid, high};
    planes.red[i] = wheel[sixth % 6];
    planes.green[i] = wheel[(sixth + 4) % 6];
    planes.blue[i] = wheel[(sixth + 2) % 6];
  }
}

}  // namespace scalar
}  // namespace turboloader
