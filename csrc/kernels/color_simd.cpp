// Each kernel leaves what does not fill a vector to its scalar twin, which also shows its meaning.
#include "kernels/kernels.h"
#include "kernels/lanes.h"

namespace turboloader::simd {
namespace {

// Calls `work(i)` for each whole vector of bytes, and says how many bytes that covered.
template <class Work>
[[gnu::always_inline]] inline size_t each_vector(size_t count, Work work) {
  const size_t whole = count - count % kBytes;
  for (size_t i = 0; i < whole; i += kBytes) work(i);
  return whole;
}

Channels load_planes(Rgb planes) {
  return {load<U8>(planes.red), load<U8>(planes.green), load<U8>(planes.blue)};
}

void store_planes(Rgb planes, Channels colors) {
  store(planes.red, colors.red);
  store(planes.green, colors.green);
  store(planes.blue, colors.blue);
}

// x / 255, for x under 65,535.
U16 over_255(U16 x) { return (x + 1 + (x >> 8)) >> 8; }

[[gnu::always_inline]] inline U8 hue_of(Channels pixel, U8 value, U8 chroma,
                                        const ByteTable& shortfall) {
  const auto [r, g, b] = pixel;
  const U8 ahead = r == value ? g : g == value ? b : r;
  const U8 behind = r == value ? b : g == value ? r : g;
  const U8 sixths = r == value ? (g < b ? U8{} + 6 : U8{}) : g == value ? U8{} + 2 : U8{} + 4;
  const auto half = [&](auto part) {
    const U16 sixth = widen(chroma).*part;
    const U16 way = widen(sixths).*part * sixth + widen(ahead).*part - widen(behind).*part;
    const U16 divisor = most(sixth + sixth, U16{} + 1);
    const U16 hue = widened([](I32 a, I32 d) { return quotient(a * 85, d); }, way, divisor);
    return Halves<U16>{hue, as<U16>(hue * divisor == way * 85) & 1};
  };
  const auto [low_hue, low_is_whole] = half(&Halves<U16>::low);
  const auto [high_hue, high_is_whole] = half(&Halves<U16>::high);
  const U8 hue = narrow(low_hue, high_hue);
  return hue - (shortfall[hue] & narrow(low_is_whole, high_is_whole));
}

[[gnu::always_inline]] inline Channels color_of(U8 hue, U8 saturation, U8 high) {
  const U8 sixth = widened([](U16 h) { return over_255(h * 6); }, hue);
  const U8 twice = hue + hue;
  const U8 into = twice + twice + twice + sixth;  // 6 * hue - 255 * sixth
  const U8 low =
      widened([](U16 v, U16 s) { return over_255(v * (255 - s) + 127); }, high, saturation);
  const auto scale = [](I32 v, I32 kept) {
    return truncate(to_float(v) * to_float(kept) * all(1.0F / (255 * 255)) + all(0.5F));
  };
  const U8 mid = widened([&](U16 v, U16 s, U16 f) { return widened(scale, v, 255 * 255 - s * f); },
                         high, saturation, (sixth & 1) == 1 ? into : ~into);
  const auto wheel = [&](uint8_t turn) {
    const U8 place = least(sixth + turn, sixth + turn - 6);  // Modulo 6.
    const U8 folded = least(place, 5 - place);
    return folded == 0 ? high : folded == 1 ? mid : low;
  };
  return {wheel(0), wheel(4), wheel(2)};
}

}  // namespace

void split_rgb(const uint8_t* pixels, size_t count, Rgb planes) {
  if (count < kBytes) {
    scalar::split_rgb(pixels, count, planes);
    return;
  }
  const auto split = [=](size_t i) { store_planes(planes + i, load_rgb(pixels + 3 * i)); };
  if (each_vector(count, split) < count) split(count - kBytes);  // It overlaps the one before.
}

void reverse(const uint8_t* levels, size_t count, uint8_t* out) {
  const size_t done = each_vector(
      count, [=](size_t i) { store(out + i, reversed(load<U8>(levels + count - kBytes - i))); });
  scalar::reverse(levels, count - done, out + done);
}

void look_up(const uint8_t* table, size_t count, uint8_t* levels) {
  const ByteTable entries(table);
  const size_t done =
      each_vector(count, [&](size_t i) { store(levels + i, entries[load<U8>(levels + i)]); });
  scalar::look_up(table, count - done, levels + done);
}

void fold(int kept, uint8_t mask, size_t count, uint8_t* levels) {
  const U8 limit = U8{} + static_cast<uint8_t>(kept);
  const U8 always = kept < 0 ? ~U8{} : U8{};
  const size_t done = each_vector(count, [=](size_t i) {
    const auto v = load<U8>(levels + i);
    store(levels + i, (v ^ (as<U8>(v > limit) | always)) & mask);
  });
  scalar::fold(kept, mask, count - done, levels + done);
}

Summary summarize(const uint8_t* levels, size_t count) {
  constexpr size_t kRun = 128 * kBytes;  // This is as much as 16-bit sums can take.
  const size_t whole = count - count % kBytes;
  Summary summary = scalar::summarize(levels + whole, count - whole);
  U8 lows = U8{} + summary.least;
  U8 highs = U8{} + summary.most;
  for (size_t begin = 0; begin < whole; begin += kRun) {
    U16 sums{};
    each_vector(least(kRun, whole - begin), [&](size_t i) {
      const auto v = load<U8>(levels + begin + i);
      lows = least(lows, v);
      highs = most(highs, v);
      sums += widen(v).low + widen(v).high;
    });
    for (size_t lane = 0; lane < kBytes / 2; ++lane) summary.sum += sums[lane];
  }
  for (size_t lane = 0; lane < kBytes; ++lane) {
    summary.least = least<uint8_t>(summary.least, lows[lane]);
    summary.most = most<uint8_t>(summary.most, highs[lane]);
  }
  return summary;
}

void luma(Rgb planes, size_t count, uint8_t* out) {
  // By the high and the low bytes of the weights, so that each sum fits in 16 bits.
  const auto weigh = [](U16 r, U16 g, U16 b) {
    return (r * 76 + g * 150 + b * 29 + ((r * 139 + g * 70 + b * 47) >> 8) + 128) >> 8;
  };
  const size_t done = each_vector(count, [=](size_t i) {
    const auto [red, green, blue] = load_planes(planes + i);
    store(out + i, widened(weigh, red, green, blue));
  });
  scalar::luma(planes + done, count - done, out + done);
}

void enhance(const uint8_t* base, float factor, size_t count, uint8_t* levels) {
  const auto in_floats = [=](I32 from, I32 to) {
    return truncate(to_float(from) + all(factor) * to_float(to - from));
  };
  const auto in_shorts = [=](U16 from, U16 to) {
    return least(widened(in_floats, from, to), U16{} + 255);
  };
  const size_t done = each_vector(count, [=](size_t i) {
    store(levels + i, widened(in_shorts, load<U8>(base + i), load<U8>(levels + i)));
  });
  scalar::enhance(base + done, factor, count - done, levels + done);
}

void smooth(const uint8_t* levels, ptrdiff_t stride, size_t count, uint8_t* out) {
  if (count < kBytes) {
    scalar::smooth(levels, stride, count, out);
    return;
  }
  const auto mean = [](U16 middle, auto... around) {
    return high_product(middle * 5 + (around + ...) + 6, 65536 / 13 + 1);
  };
  const auto work = [=](size_t i) {
    const auto at = [=](ptrdiff_t offset) { return load<U8>(levels + i + offset); };
    store(out + i, widened(mean, at(0), at(-1), at(1), at(-stride - 1), at(-stride),
                           at(-stride + 1), at(stride - 1), at(stride), at(stride + 1)));
  };
  each_vector(count, work);
  work(count - kBytes);  // May overlap.
}

void shift_hue(uint8_t shift, size_t count, Rgb planes) {
  const ByteTable shortfall(kHueShortfall);
  const auto saturate = [](U16 chroma, U16 value) {
    return widened([](I32 a, I32 b) { return quotient(a, b); }, chroma * 255, value);
  };
  const size_t done = each_vector(count, [&](size_t i) {
    const Channels pixel = load_planes(planes + i);
    const U8 value = most(most(pixel.red, pixel.green), pixel.blue);
    const U8 chroma = value - least(least(pixel.red, pixel.green), pixel.blue);
    const U8 saturation = widened(saturate, chroma, most(value, U8{} + 1));
    const U8 hue = hue_of(pixel, value, chroma, shortfall) + shift;
    store_planes(planes + i, color_of(hue, saturation, value));
  });
  scalar::shift_hue(shift, count - done, planes + done);
}

}  // namespace turboloader::simd
