#include <immintrin.h>

#include "kernels/kernels.h"

namespace turboloader::avx512 {

// A byte is dropped if the one before it is 0xff. The first marker ends the loop.
Unstuffed unstuff(const uint8_t* in, size_t count, uint8_t* out) {
  constexpr size_t kRun = sizeof(__m512i);
  size_t at = 0;
  size_t written = 0;
  uint64_t carry = 0;  // It is 1 if the last run ended in 0xff.
  for (; at + kRun + 1 <= count; at += kRun) {
    const __m512i run = _mm512_loadu_si512(in + at);
    const __m512i next = _mm512_loadu_si512(in + at + 1);
    const uint64_t escapes = _mm512_cmpeq_epi8_mask(run, _mm512_set1_epi8(-1));
    if (_mm512_mask_test_epi8_mask(escapes, next, next) != 0) break;
    const uint64_t kept = ~(escapes << 1 | carry);
    _mm512_storeu_si512(out + written, _mm512_maskz_compress_epi8(kept, run));
    written += __builtin_popcountll(kept);
    carry = escapes >> 63;
  }
  at += carry;
  const Unstuffed rest = scalar::unstuff(in + at, count - at, out + written);
  return {at + rest.read, written + rest.written};
}

}  // namespace turboloader::avx512
