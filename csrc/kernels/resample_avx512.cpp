#include <immintrin.h>

#include "kernels/blend_x86.h"

namespace turboloader::avx512 {
namespace {

struct Avx512 {
  using Vector = __m512i;
  using U16 [[gnu::vector_size(64)]] = uint16_t;
  using U32 [[gnu::vector_size(64)]] = uint32_t;

  static Vector all(int32_t value) { return _mm512_set1_epi32(value); }
  static Vector all(int64_t value) { return _mm512_set1_epi64(value); }
  static Vector in_each_lane(__m128i lane) { return _mm512_broadcast_i32x4(lane); }
  static Vector pick(Vector bytes, Vector at) { return _mm512_shuffle_epi8(bytes, at); }
  static Vector zip_low(Vector a, Vector b) { return _mm512_unpacklo_epi8(a, b); }
  static Vector zip_high(Vector a, Vector b) { return _mm512_unpackhi_epi8(a, b); }
  static Vector weigh_bytes(Vector levels, Vector by) { return _mm512_maddubs_epi16(levels, by); }
  static Vector weigh_shorts(Vector levels, Vector by) { return _mm512_madd_epi16(levels, by); }
  static Vector scaled(Vector v, Vector by) { return _mm512_mulhrs_epi16(v, by); }
  static Vector to_levels(Vector a, Vector b) { return _mm512_packus_epi16(a, b); }
  static Vector alternate(Vector even, Vector odd) {
    return _mm512_mask_blend_epi16(0xaaaaaaaa, even, odd);
  }
};

}  // namespace

void blend(const uint8_t* lines, ptrdiff_t stride, size_t width, const Filter& filter,
           uint8_t* out) {
  (width < sizeof(__m512i) ? simd::blend : X86Blend<Avx512>::run)(lines, stride, width, filter,
                                                                  out);
}

}  // namespace turboloader::avx512
