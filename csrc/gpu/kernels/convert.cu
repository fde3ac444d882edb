// Converts, normalises and lays out, in one pass.
//
// From uint8, memory sets the pace. So a thread moves four values at a time, and looks each up in a
// table that its block has made with the CPU's arithmetic.
#include "base/half.h"
#include "gpu/kernels/work.cuh"

namespace turboloader::gpu {
namespace {

constexpr int kTables = 3;
constexpr int kInFlight = 4;  // Loads that a thread has under way at once.

template <class T>
struct alignas(4 * sizeof(T)) Four {
  T values[4];
};

// Of a value in a float type.
uint32_t bits_in(Type type, float value) {
  return type == Type::kFloat32   ? bits_of(value)
         : type == Type::kFloat16 ? to_float16(value)
                                  : to_bfloat16(value);
}

// Calls `store(i, load(i))` for this block's share of `count`, several loads ahead of the stores.
template <class Load, class Store>
void stream(const Work<Convert>& work, int count, Load load, Store store) {
  const auto [begin, end] = work.share(count);
  const int step = blockDim.x;
  for (int i = begin; i < end; i += kInFlight * step) {
    decltype(load(0)) loaded[kInFlight];
    for (int k = 0; k < kInFlight; ++k) loaded[k] = load(min(i + k * step, end - 1));
    for (int k = 0; k < kInFlight; ++k) {
      if (i + k * step < end) store(i + k * step, loaded[k]);
    }
  }
}

// Of three channels, or one. T has the size of the output's values.
template <class T>
void look_up_levels(const Work<Convert>& work, const uint32_t (*tables)[256]) {
  const View in = work.op->in;
  const int fours = in.pixels() / 4;  // In a plane.
  const auto* words = reinterpret_cast<const uint32_t*>(work.in);
  auto* out = reinterpret_cast<Four<T>*>(work.out);
  const auto word_at = [=](int i) { return words[i]; };
  const auto look_up = [=](uint32_t word, auto channel) {
    Four<T> four;
    for (int k = 0; k < 4; ++k) four.values[k] = tables[channel(k)][word >> 8 * k & 255];
    return four;
  };

  if (in.is_planar()) {
    stream(work, fours * in.channels, word_at, [=](int i, uint32_t word) {
      const int plane = (i >= fours ? 1 : 0) + (i >= 2 * fours ? 1 : 0);
      out[i] = look_up(word, [=](int) { return plane; });
    });
  } else if (work.op->out.is_interleaved()) {
    stream(work, fours * 3, word_at, [=](int i, uint32_t word) {
      const int first = i % 3;
      out[i] = look_up(word, [=](int k) { return first + k % 3 - (first + k % 3 > 2 ? 3 : 0); });
    });
  } else {
    struct FourPixels {
      uint32_t words[3];
    };
    const auto* pixels = reinterpret_cast<const FourPixels*>(words);
    stream(
        work, fours, [=](int i) { return pixels[i]; },
        [=](int i, const FourPixels& loaded) {
          for (int c = 0; c < 3; ++c) {
            uint32_t word = 0;
            for (int k = 0, at = c; k < 4; ++k, at += 3) {
              word |= (loaded.words[at / 4] >> at % 4 * 8 & 255) << 8 * k;
            }
            out[c * fours + i] = look_up(word, [=](int) { return c; });
          }
        });
  }
}

void convert_by_tables(const Work<Convert>& work) {
  __shared__ uint32_t tables[kTables][256];
  const Type type = work.op->out.type;
  const float* mean = work[work.op->mean];
  const float* deviation = work[work.op->deviation];
  in_block(work.op->in.channels * 256, [&](int i) {
    const int c = i / 256;
    const int level = i % 256;
    const float value = (static_cast<float>(level) / 255 - mean[c]) / deviation[c];
    tables[c][level] = type == Type::kUint8 ? level : bits_in(type, value);
  });
  __syncthreads();
  if (type == Type::kUint8) return look_up_levels<uint8_t>(work, tables);
  if (type == Type::kFloat32) return look_up_levels<uint32_t>(work, tables);
  look_up_levels<uint16_t>(work, tables);
}

template <class T>
void convert_any(const Work<Convert>& work) {
  const Image<const T> in = work.input<T>();
  const Type type = work.op->out.type;
  const Image<T> same = work.output<T>();
  const float* mean = work[work.op->mean];
  const float* deviation = work[work.op->deviation];
  work.each_pixel(in, [&](int x, int y) {
#pragma unroll 1
    for (int c = 0; c < in.channels; ++c) {
      const T stored = in(x, y)[c];
      if (type < Type::kFloat32) {
        same(x, y)[c] = stored;
        continue;
      }
      const float scaled = static_cast<float>(stored) / (sizeof(T) == 1 ? 255 : 1);
      const uint32_t bits = bits_in(type, (scaled - mean[c]) / deviation[c]);
      const int at = same.at(x, y) + c * same.channel_step;
      if (type == Type::kFloat32) {
        reinterpret_cast<uint32_t*>(work.out)[at] = bits;
      } else {
        reinterpret_cast<uint16_t*>(work.out)[at] = static_cast<uint16_t>(bits);
      }
    }
  });
}

}  // namespace

TURBOLOADER_KERNEL(Convert, convert) {
  const View in = work.op->in;
  const bool is_packed = in.is_interleaved() || (in.is_planar() && work.op->out.is_planar());
  if (in.type == Type::kUint8 && is_packed && (in.channels == 1 || in.channels == kTables) &&
      in.pixels() % 4 == 0) {
    convert_by_tables(work);
  } else {
    with_pixel_type(in.type, [&](auto value) { convert_any<decltype(value)>(work); });
  }
}

}  // namespace turboloader::gpu
