#include "kernels/kernels.h"
#include "kernels/lanes.h"

namespace turboloader::simd {

void normals(uint64_t key, uint32_t first, size_t count, float* out) {
  constexpr int kFractionBits = 23 - kQuantileBits;
  const float* quantiles = kNormalQuantiles;
  U32 number{};
  for (uint32_t lane = 0; lane < kWords; ++lane) number[lane] = first + lane;

  for (size_t i = 0; i < count; i += kWords, number += uint32_t{kWords}) {
    const U32 hash = hash_number(number, key);
    const I32 tail = as<I32>(to_float(as<I32>((hash & 0x7fffffff) | 1))) - as<I32>(all(1));
    const auto start = as<F32>(gather(quantiles, tail >> kFractionBits));
    const auto end = as<F32>(gather(quantiles + 1, tail >> kFractionBits));
    const F32 into = to_float(tail & ((1 << kFractionBits) - 1)) * all(1.0F / (1 << kFractionBits));
    store(out + i, as<U32>(start + (end - start) * into) ^ (hash & 0x80000000));
  }
}

}  // namespace turboloader::simd
