#include "kernels/kernels.h"
#include "kernels/lanes.h"

namespace turboloader::simd {

// A run is copied whole, and what follows each stuffed zero in it is copied again, one byte lower.
Unstuffed unstuff(const uint8_t* in, size_t count, uint8_t* out) {
  constexpr size_t kRun = 64;
  const auto copy_run = [&](size_t from, size_t to) {
    for (size_t i = 0; i < kRun; i += kBytes) store(out + to + i, load<U8>(in + from + i));
  };
  size_t at = 0;
  size_t dropped = 0;
  while (at + 2 * kRun + 2 <= count) {
    uint64_t found = 0;
    for (size_t i = 0; i < kRun; i += kBytes) {
      found |= uint64_t{bits_set(as<U8>(load<U8>(in + at + i) == 0xff))} << i;
    }
    copy_run(at, at - dropped);
    size_t next = at + kRun;
    for (; found != 0; found &= found - 1) {
      const size_t place = at + __builtin_ctzll(found);
      if (in[place + 1] != 0) return {place, place - dropped};
      ++dropped;
      copy_run(place + 2, place + 2 - dropped);
      if (place + 1 == next) ++next;
    }
    at = next;
  }
  const Unstuffed rest = scalar::unstuff(in + at, count - at, out + at - dropped);
  return {at + rest.read, at - dropped + rest.written};
}

}  // namespace turboloader::simd
