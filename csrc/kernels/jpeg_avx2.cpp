#include <immintrin.h>

#include "kernels/jpeg_vector.h"

namespace turboloader::simd {
namespace {

struct Avx2 {
  using U16 [[gnu::vector_size(32)]] = uint16_t;
  using U32 [[gnu::vector_size(32)]] = uint32_t;
  struct Both {
    U16 low, high;
  };
  struct Wide {
    U32 low, high;
  };

  template <class V>
  static __m256i raw(V v) {
    return reinterpret_cast<__m256i>(v);
  }
  static U16 shorts(__m256i v) { return reinterpret_cast<U16>(v); }

  template <int kBits>
  static Both zip(U16 a, U16 b) {
    if constexpr (kBits == 8) {
      return {shorts(_mm256_unpacklo_epi8(raw(a), raw(b))),
              shorts(_mm256_unpackhi_epi8(raw(a), raw(b)))};
    } else if constexpr (kBits == 16) {
      return {shorts(_mm256_unpacklo_epi16(raw(a), raw(b))),
              shorts(_mm256_unpackhi_epi16(raw(a), raw(b)))};
    } else {
      return {shorts(_mm256_unpacklo_epi32(raw(a), raw(b))),
              shorts(_mm256_unpackhi_epi32(raw(a), raw(b)))};
    }
  }

  static Wide weigh(U16 a, int j, U16 b, int k) {
    const __m256i weights = _mm256_set1_epi32(k * 65536 + (j & 65535));
    const Both pairs = zip<16>(a, b);
    return {reinterpret_cast<U32>(_mm256_madd_epi16(raw(pairs.low), weights)),
            reinterpret_cast<U32>(_mm256_madd_epi16(raw(pairs.high), weights))};
  }

  template <int kBits>
  static U16 descale(Wide v) {
    return shorts(_mm256_packs_epi32(_mm256_srai_epi32(raw(v.low), kBits),
                                     _mm256_srai_epi32(raw(v.high), kBits)));
  }

  static U16 scaled(U16 v, int16_t k) {
    return shorts(_mm256_mulhrs_epi16(raw(v), _mm256_set1_epi16(k)));
  }
  static U16 to_signed_bytes(U16 a, U16 b) { return shorts(_mm256_packs_epi16(raw(a), raw(b))); }
  static U16 to_levels(U16 a, U16 b) { return shorts(_mm256_packus_epi16(raw(a), raw(b))); }
  static Both widen(U16 v) { return zip<8>(v, U16{}); }
  static bool is_zero(U16 v) { return _mm256_testz_si256(raw(v), raw(v)) != 0; }

  static U16 spread(const uint8_t* bytes) {
    return shorts(_mm256_cvtepu8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes))));
  }

  [[gnu::always_inline]] static void load_rows(BlockRow blocks, size_t n, U16 (&rows)[8]) {
    const auto* first = reinterpret_cast<const __m128i*>(blocks[n]);
    const auto* second = reinterpret_cast<const __m128i*>(blocks[n + 1]);
    pick_rows(rows, [=](size_t run, const uint8_t* places) {
      const __m128i order = _mm_loadu_si128(reinterpret_cast<const __m128i*>(places));
      return shorts(_mm256_shuffle_epi8(_mm256_loadu2_m128i(second + run, first + run),
                                        _mm256_broadcastsi128_si256(order)));
    });
  }

  static void store_rows(U16 v, uint8_t* upper, uint8_t* lower) {
    _mm256_storeu2_m128i(reinterpret_cast<__m128i*>(lower), reinterpret_cast<__m128i*>(upper),
                         _mm256_permute4x64_epi64(raw(v), 0b11011000));
  }
};

}  // namespace

void transform_blocks(BlockRow blocks, size_t count, const uint16_t* quantization, uint8_t* out,
                      ptrdiff_t stride) {
  JpegKernels<Avx2>::transform_blocks(blocks, count, quantization, out, stride);
}

void upsample(const uint8_t* near, const uint8_t* far, size_t count, uint8_t* out) {
  JpegKernels<Avx2>::upsample(near, far, count, out);
}

void ycc_to_rgb(Rgb planes, size_t count) { JpegKernels<Avx2>::ycc_to_rgb(planes, count); }

}  // namespace turboloader::simd
