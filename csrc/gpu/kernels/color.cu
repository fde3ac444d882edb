// The steps that change colours, on uint8. transforms/recolor.cpp is the CPU's side.
#include "gpu/kernels/work.cuh"

namespace turboloader::gpu {
namespace {

template <class T>
uint8_t luma(const Pixel<T>& pixel, int colors) {
  return colors == 3 ? luma_of(pixel[0], pixel[1], pixel[2]) : pixel[0];
}

// Calls `change(pixel)`.
template <class Op, class Change>
void in_place(const Work<Op>& work, Change change) {
  const Image<uint8_t> image = work.output();
  work.each_pixel(image, [&](int x, int y) { change(image(x, y)); });
}

// What `level` becomes, by the counts of an image's `pixels` levels.
uint8_t fitted(int level, const FitTables& op, const uint32_t* counts, uint64_t pixels) {
  uint64_t sum = 0;
  uint32_t darker = 0;
  int least = 255;
  int most = 0;
  for (int each = 0; each < 256; ++each) {
    if (counts[each] == 0) continue;
    sum += uint64_t{counts[each]} * each;
    darker += each < level ? counts[each] : 0;
    least = min(least, each);
    most = each;
  }
  if (op.fit == Fit::kContrast) {
    return enhance_level(level, static_cast<int>((2 * sum + pixels) / (2 * pixels)), op.contrast);
  }
  if (op.fit == Fit::kStretch) {
    return least == most ? level : stretch_level(level, least, most);
  }
  const auto step = static_cast<uint32_t>((pixels - counts[most]) / 255);
  return step == 0 ? level : min((darker + step / 2) / step, 255U);
}

}  // namespace

TURBOLOADER_KERNEL(CountLevels, count_levels) {
  __shared__ uint32_t own[3 * 256];
  const int colors = work.op->in.colors();
  const bool of_luma = work.op->of_luma;
  const int tables = of_luma ? 1 : colors;
  in_block(tables * 256, [&](int i) { own[i] = 0; });
  __syncthreads();
  in_place(work, [&](Pixel<uint8_t> pixel) {
    for (int c = 0; c < tables; ++c) {
      atomicAdd(&own[c * 256 + (of_luma ? luma(pixel, colors) : pixel[c])], 1U);
    }
  });
  __syncthreads();
  uint32_t* counts = work[work.op->counts];
  in_block(tables * 256, [&](int i) { atomicAdd(&counts[i], own[i]); });
}

TURBOLOADER_KERNEL(FitTables, fit_tables) {
  __shared__ uint32_t counts[3 * 256];
  const FitTables op = *work.op;
  const int tables = op.fit == Fit::kContrast ? 1 : op.in.colors();
  in_block(tables * 256, [&](int i) { counts[i] = work[op.counts][i]; });
  __syncthreads();
  in_block(tables * 256, [&](int i) {
    const uint8_t level = fitted(i % 256, op, &counts[i - i % 256], op.in.pixels());
    work[op.tables][i] = work[op.fixed][level];
  });
}

TURBOLOADER_KERNEL(LookUp, look_up) {
  const LookUp op = *work.op;
  const uint8_t* tables = work[op.tables];
  in_place(work, [&](Pixel<uint8_t> pixel) {
    for (int c = 0; c < op.in.colors(); ++c) pixel[c] = tables[c * op.table_step + pixel[c]];
  });
}

TURBOLOADER_KERNEL(Saturate, saturate) {
  const float factor = work.op->factor;
  in_place(work, [&](Pixel<uint8_t> pixel) {
    const uint8_t levels[] = {pixel[0], pixel[1], pixel[2]};
    const uint8_t base = luma_of(levels[0], levels[1], levels[2]);
    for (int c = 0; c < 3; ++c) pixel[c] = enhance_level(levels[c], base, factor);
  });
}

TURBOLOADER_KERNEL(TurnHue, turn_hue) {
  const int shift = work.op->shift;
  in_place(work, [&](Pixel<uint8_t> pixel) { shift_hue_of(pixel[0], pixel[1], pixel[2], shift); });
}

TURBOLOADER_KERNEL(PermuteColors, permute_colors) {
  const PermuteColors op = *work.op;
  in_place(work, [&](Pixel<uint8_t> pixel) {
    const uint8_t colors[] = {pixel[op.order[0]], pixel[op.order[1]], pixel[op.order[2]]};
    for (int c = 0; c < 3; ++c) pixel[c] = colors[c];
  });
}

TURBOLOADER_KERNEL(Weigh, weigh) {
  const int last = work.op->in.channels - 1;
  const bool divides = work.op->divides;
  in_place(work, [&](Pixel<uint8_t> pixel) {
    const uint8_t alpha = pixel[last];
    for (int c = 0; c < last; ++c) {
      pixel[c] = divides ? divide_levels(pixel[c], alpha) : multiply_levels(pixel[c], alpha);
    }
  });
}

// The outermost pixels stay as they are.
TURBOLOADER_KERNEL(Sharpen, sharpen) {
  const Image<const uint8_t> in = work.input();
  const Image<uint8_t> out = work.output();
  const float factor = work.op->factor;
  work.each_pixel(in, [&](int x, int y) {
    const bool is_inner = x > 0 && y > 0 && x < in.width - 1 && y < in.height - 1;
#pragma unroll 1
    for (int c = 0; c < in.channels; ++c) {
      uint8_t level = in(x, y)[c];
      if (is_inner && c < in.colors()) {
        int sum = 4 * level;
        for (int i = 0; i < 9; ++i) sum += in(x + i % 3 - 1, y + i / 3 - 1)[c];
        level = enhance_level(level, (sum + 6) / 13, factor);
      }
      out(x, y)[c] = level;
    }
  });
}

TURBOLOADER_KERNEL(Gray, gray) {
  const Image<const uint8_t> in = work.input();
  const Image<uint8_t> out = work.output();
  work.each_pixel(in, [&](int x, int y) {
    const uint8_t level = luma(in(x, y), in.colors());
    for (int c = 0; c < out.colors(); ++c) out(x, y)[c] = level;
    if (out.channels > out.colors()) out(x, y)[out.colors()] = in(x, y)[in.channels - 1];
  });
}

}  // namespace turboloader::gpu
