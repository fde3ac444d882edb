// Converts whole uint8 images to floats, normalises them and lays them out, in one pass.
//
// Memory sets the pace. So a thread moves four values at a time, and looks each up in a table that
// its block has made with the CPU's arithmetic, while the input was on its way.
#include "gpu/kernels/floats.cuh"
#include "gpu/kernels/work.cuh"

namespace turboloader::gpu {

// While one block waits to learn its task, others keep the memory busy.
template <>
inline constexpr int kBlocksAtOnce<ConvertLevels> = 8;

namespace {

// Those of three channels, twice over, for four values in a row that begin with any channel.
using Tables = uint32_t[6][256];

template <class T>
struct alignas(4 * sizeof(T)) Four {
  T values[4];
};

struct FourPixels {
  uint32_t words[3];
};

// Calls `store(i, in[i])` for this block's share of `count`, with kInFlight loads under way.
template <int kInFlight, class T, class Store>
void stream(const Work<ConvertLevels>& work, const T* in, int count, Store store) {
  const auto [begin, end] = work.share(count);
  const int step = blockDim.x;
#pragma unroll 1
  for (int i = begin; i < end; i += kInFlight * step) {
    T loaded[kInFlight];
    for (int k = 0; k < kInFlight; ++k) loaded[k] = in[min(i + k * step, end - 1)];
    for (int k = 0; k < kInFlight; ++k) {
      if (i + k * step < end) store(i + k * step, loaded[k]);
    }
  }
}

// T has the size of the output's values.
template <class T>
void look_up_levels(const Work<ConvertLevels>& work, const ConvertLevels& op,
                    const Tables& tables) {
  const int fours = op.in.pixels() / 4;  // This counts within one plane.
  auto* out = reinterpret_cast<Four<T>*>(work.out);
  const auto look_up = [&](uint32_t word, int table, int step) {
    Four<T> four;
    for (int k = 0; k < 4; ++k) four.values[k] = tables[table + k * step][word >> 8 * k & 255];
    return four;
  };

  if (const bool is_planar = op.in.is_planar(); is_planar || op.out.is_interleaved()) {
    const auto* words = reinterpret_cast<const uint32_t*>(work.in);
    stream<4>(work, words, fours * op.in.channels, [&](int i, uint32_t word) {
      const int plane = (i >= fours ? 1 : 0) + (i >= 2 * fours ? 1 : 0);
      out[i] = look_up(word, is_planar ? plane : i % 3U, is_planar ? 0 : 1);
    });
    return;
  }
  stream<2>(work, reinterpret_cast<const FourPixels*>(work.in), fours,
            [&](int i, const FourPixels& pixels) {
              for (int c = 0; c < 3; ++c) {
                uint32_t word = 0;
                for (int k = 0, at = c; k < 4; ++k, at += 3) {
                  word |= (pixels.words[at / 4] >> at % 4 * 8 & 255) << 8 * k;
                }
                out[c * fours + i] = look_up(word, c, 0);
              }
            });
}

// Has the L2 cache fetch this block's share of the input.
void prefetch([[maybe_unused]] const Work<ConvertLevels>& work, [[maybe_unused]] int bytes) {
#ifdef __CUDA_ARCH__
  constexpr int kLine = 128;
  const int lines = (bytes - 1) / kLine + 1;
  const int share = (lines - 1) / work.blocks + 1;
  in_block(min(share, lines - work.block * share), [&](int i) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(work.in + (work.block * share + i) * kLine));
  });
#endif
}

}  // namespace

TURBOLOADER_KERNEL(ConvertLevels, convert_levels) {
  __shared__ Tables tables;
  const ConvertLevels op = *work.op;
  prefetch(work, op.in.pixels() * op.in.channels);
  in_block(256, [&](int level) {
    for (int c = 0; c < 3; ++c) {
      const float value = (static_cast<float>(level) / 255 - op.mean[c]) / op.deviation[c];
      tables[c][level] = tables[c + 3][level] = bits_in(op.out.type, value);
    }
  });
  __syncthreads();
  if (op.out.type == Type::kFloat32) return look_up_levels<uint32_t>(work, op, tables);
  look_up_levels<uint16_t>(work, op, tables);
}

}  // namespace turboloader::gpu
