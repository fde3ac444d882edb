// Upsamples a JPEG's components and converts their colours, as libjpeg-turbo does.
#include "gpu/kernels/work.cuh"

namespace turboloader::gpu {
namespace {

// A component's level at a pixel. Where libjpeg interpolates, the nearer sample has three times the
// weight of the other, and neighbouring pixels round in opposite ways.
int level_at(const uint8_t* planes, const ComposePixels::Component& own, int x, int y) {
  const auto sample = [&](int column, int row) -> int {
    return planes[own.origin + row * own.pitch + column];
  };
  if (own.across * own.down == 1) return sample(x, y);
  if (!own.interpolates) return sample(x / own.across, y / own.down);

  const auto other = [](int at, int last) { return clamp((at >> 1) + 2 * (at & 1) - 1, 0, last); };
  const auto blend_down = [&](int column) {
    return 3 * sample(column, y >> 1) + sample(column, other(y, own.last_row));
  };
  if (own.across == 1) return (blend_down(x) + 1 + (y & 1)) >> 2;
  const int beside = other(x, own.last_column);
  if (own.down == 1) return (3 * sample(x >> 1, y) + sample(beside, y) + 1 + (x & 1)) >> 2;
  return (3 * blend_down(x >> 1) + blend_down(beside) + 8 - (x & 1)) >> 4;
}

}  // namespace

TURBOLOADER_KERNEL(ComposePixels, compose_pixels) {
  const ComposePixels op = *work.op;
  const Image<uint8_t> out = work.output();
  work.each_pixel(out, [&](int x, int y) {
    const auto level = [&](int c) {
      return level_at(work.in, op.components[c], op.left + x, op.top + y);
    };
    const int first = level(0);
    int red = first;
    int green = op.component_count > 1 ? level(1) : first;
    int blue = op.component_count > 1 ? level(2) : first;
    if (op.is_ycc) {  // JFIF's matrix, in 16-bit fixed point.
      const int cb = green - 128;
      const int cr = blue - 128;
      red = clamp_level(first + ((91881 * cr + 32768) >> 16));
      green = clamp_level(first + ((32768 - 22554 * cb - 46802 * cr) >> 16));
      blue = clamp_level(first + ((116130 * cb + 32768) >> 16));
    }
    const Pixel<uint8_t> pixel = out(x, y);
    if (out.channels == 1) {
      pixel[0] = luma_of(red, green, blue);
    } else {
      pixel[0] = red;
      pixel[1] = green;
      pixel[2] = blue;
    }
  });
}

}  // namespace turboloader::gpu
