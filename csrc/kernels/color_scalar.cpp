#include <algorithm>
#include <array>

#include "base/levels.h"
#include "kernels/kernels.h"

namespace turboloader {
namespace {

constexpr auto kShortfalls = [] {
  std::array<uint8_t, 256> table{};
  for (int hue = 0; hue < 256; ++hue) table[hue] = hue_shortfall(hue);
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
  for (size_t i = 0; i < count; ++i) levels[i] = enhance_level(levels[i], base[i], factor);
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
    shift_hue_of(planes.red[i], planes.green[i], planes.blue[i], shift);
  }
}

}  // namespace scalar
}  // namespace turboloader
