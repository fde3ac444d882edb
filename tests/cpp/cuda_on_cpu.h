// As much of CUDA as the kernels use, for blocks of one thread on a CPU. The tests build them
// with this, so that their arithmetic is tested where there is no GPU. Races are not.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

// NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's.
#define __global__
#define __constant__
#define __launch_bounds__(threads, blocks)
#define __shared__ static thread_local

struct Index {
  unsigned x;
};

inline thread_local Index blockIdx;
constexpr Index threadIdx{0};
constexpr Index blockDim{1};

using std::max;
using std::min;

inline void __syncthreads() {}

inline void atomicAdd(uint32_t* total, uint32_t value) { *total += value; }

inline uint32_t __funnelshift_l(uint32_t low, uint32_t high, uint32_t shift) {
  return (uint64_t{high} << 32 | low) << shift % 32 >> 32;
}

inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t choices) {
  uint32_t word = 0;
  for (int i = 0; i < 4; ++i) {
    word |= ((uint64_t{high} << 32 | low) >> 8 * (choices >> 4 * i & 7) & 255) << 8 * i;
  }
  return word;
}

// NOLINTEND(bugprone-reserved-identifier)

using Kernel = void(uint8_t*, uint8_t*, uint8_t*, uint32_t);

// Backwards, since blocks run in no order that a kernel could count on.
extern "C" inline __attribute__((used)) void launch(Kernel* kernel, unsigned blocks,
                                                    uint8_t* staging, uint8_t* scratch,
                                                    uint8_t* batch, uint32_t list) {
  while (blocks > 0) {
    blockIdx.x = --blocks;
    kernel(staging, scratch, batch, list);
  }
}
