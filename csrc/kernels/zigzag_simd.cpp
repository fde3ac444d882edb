#include "kernels/kernels.h"
#include "kernels/lanes.h"

namespace turboloader::simd {
namespace {

constexpr size_t kBlockBytes = 128;
constexpr size_t kRuns = kBlockBytes / 16;

// For each run of 16 bytes in the stream, Picks says which of them goes to each byte of the block.
struct Picks {
  alignas(kBytes) uint8_t from[kRuns][kBlockBytes]{};
  bool reaches[kRuns][kBlockBytes / kBytes]{};

  constexpr Picks() {
    for (size_t byte = 0; byte < kBlockBytes; ++byte) {
      const size_t to = 2 * kZigzag.place[byte / 2] + byte % 2;
      for (size_t run = 0; run < kRuns; ++run) from[run][to] = run == byte / 16 ? byte % 16 : 0x80;
      reaches[byte / 16][to / kBytes] = true;
    }
  }
};

constexpr Picks kPicks;

}  // namespace

void unzigzag(int16_t* __restrict stream, int16_t* __restrict block) {
#pragma GCC unroll 8
  for (size_t part = 0; part < kBlockBytes / kBytes; ++part) {
    U8 placed{};
#pragma GCC unroll 8
    for (size_t run = 0; run < kRuns; ++run) {
      if (!kPicks.reaches[run][part]) continue;
      placed |= pick(stream + 8 * run, load<U8>(&kPicks.from[run][part * kBytes]));
    }
    store(block + part * kBytes / 2, placed);
  }
#pragma GCC unroll 8
  for (size_t part = 0; part < kBlockBytes / kBytes; ++part)
    store(stream + part * kBytes / 2, U8{});
}

}  // namespace turboloader::simd
