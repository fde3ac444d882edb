#include <algorithm>
#include <array>
#include <utility>

#include "base/levels.h"
#include "kernels/idct.h"
#include "kernels/kernels.h"

namespace turboloader::scalar {
namespace {

void transform_block(int16_t* stream, const uint16_t* quantization, uint8_t* out,
                     ptrdiff_t stride) {
  int16_t block[64];
  unzigzag(stream, block);
  const bool is_flat = std::all_of(block + 8, block + 64, [](int16_t each) { return each == 0; });
  for (int x = 0; x < 8; ++x) {
    int16_t column[8];
    for (int y = 0; y < 8; ++y) {
      column[y] = static_cast<int16_t>(block[8 * y + x] * quantization[8 * y + x]);
    }
    const DctLine line = inverse_dct(column);
    for (int y = 0; y < 8; ++y) {
      const int value = std::clamp(line.descaled(y, kColumnShift), -32768, 32767);
      block[8 * y + x] = static_cast<int16_t>(is_flat ? column[0] * (1 << kSpareBits) : value);
    }
  }
  for (ptrdiff_t y = 0; y < 8; ++y) {
    int16_t row[8];
    std::copy_n(block + 8 * y, 8, row);
    const DctLine line = inverse_dct(row);
    for (int x = 0; x < 8; ++x)
      out[y * stride + x] = clamp_level(line.descaled(x, kRowShift) + 128);
  }
}

size_t in_groups(size_t count, size_t group) { return (count + group - 1) / group * group; }

}  // namespace

void transform_blocks(BlockRow blocks, size_t count, const uint16_t* quantization, uint8_t* out,
                      ptrdiff_t stride) {
  for (size_t n = 0; n < in_groups(count, kBlockGroup); ++n) {
    transform_block(blocks[n], quantization, out + 8 * n, stride);
  }
}

// The nearer sample has three times the weight of the other, and neighbours round in opposite ways.
void upsample(const uint8_t* near, const uint8_t* far, size_t count, uint8_t* out) {
  const auto [even, odd] = far == nullptr ? std::pair{4, 8} : std::pair{8, 7};
  const auto at = [&](ptrdiff_t x) { return 3 * near[x] + (far == nullptr ? near : far)[x]; };
  for (ptrdiff_t x = 0; x < static_cast<ptrdiff_t>(count); ++x) {
    out[2 * x] = static_cast<uint8_t>((3 * at(x) + at(x - 1) + even) >> 4);
    out[2 * x + 1] = static_cast<uint8_t>((3 * at(x) + at(x + 1) + odd) >> 4);
  }
}

// This is JFIF's matrix, in 16-bit fixed point.
void ycc_to_rgb(Rgb planes, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const int luma = planes.red[i];
    const int cb = planes.green[i] - 128;
    const int cr = planes.blue[i] - 128;
    planes.red[i] = clamp_level(luma + ((91881 * cr + 32768) >> 16));
    planes.green[i] = clamp_level(luma + ((32768 - 22554 * cb - 46802 * cr) >> 16));
    planes.blue[i] = clamp_level(luma + ((116130 * cb + 32768) >> 16));
  }
}

}  // namespace turboloader::scalar
