#include <immintrin.h>

#include "kernels/jpeg_vector.h"

namespace turboloader::avx512 {
namespace {

// Origins says which of the stream's coefficients goes to each place in a block.
struct Origins {
  uint16_t of[64]{};

  constexpr Origins() {
    for (uint16_t n = 0; n < 64; ++n) of[kZigzag.place[n]] = n;
  }
};

constexpr Origins kOrigins;

struct Avx512 {
  using U16 [[gnu::vector_size(64)]] = uint16_t;
  using U32 [[gnu::vector_size(64)]] = uint32_t;
  struct Both {
    U16 low, high;
  };
  struct Wide {
    U32 low, high;
  };

  template <class V>
  static __m512i raw(V v) {
    return reinterpret_cast<__m512i>(v);
  }
  static U16 shorts(__m512i v) { return reinterpret_cast<U16>(v); }

  template <int kBits>
  static Both zip(U16 a, U16 b) {
    if constexpr (kBits == 8) {
      return {shorts(_mm512_unpacklo_epi8(raw(a), raw(b))),
              shorts(_mm512_unpackhi_epi8(raw(a), raw(b)))};
    } else if constexpr (kBits == 16) {
      return {shorts(_mm512_unpacklo_epi16(raw(a), raw(b))),
              shorts(_mm512_unpackhi_epi16(raw(a), raw(b)))};
    } else {
      return {shorts(_mm512_unpacklo_epi32(raw(a), raw(b))),
              shorts(_mm512_unpackhi_epi32(raw(a), raw(b)))};
    }
  }

  static Wide weigh(U16 a, int j, U16 b, int k) {
    const __m512i weights = _mm512_set1_epi32(k * 65536 + (j & 65535));
    const Both pairs = zip<16>(a, b);
    return {reinterpret_cast<U32>(_mm512_madd_epi16(raw(pairs.low), weights)),
            reinterpret_cast<U32>(_mm512_madd_epi16(raw(pairs.high), weights))};
  }

  template <int kBits>
  static U16 descale(Wide v) {
    return shorts(_mm512_packs_epi32(_mm512_srai_epi32(raw(v.low), kBits),
                                     _mm512_srai_epi32(raw(v.high), kBits)));
  }

  static U16 scaled(U16 v, int16_t k) {
    return shorts(_mm512_mulhrs_epi16(raw(v), _mm512_set1_epi16(k)));
  }
  static U16 to_signed_bytes(U16 a, U16 b) { return shorts(_mm512_packs_epi16(raw(a), raw(b))); }
  static U16 to_levels(U16 a, U16 b) { return shorts(_mm512_packus_epi16(raw(a), raw(b))); }
  static Both widen(U16 v) { return zip<8>(v, U16{}); }
  static bool is_zero(U16 v) { return _mm512_test_epi32_mask(raw(v), raw(v)) == 0; }

  static U16 spread(const uint8_t* bytes) {
    return shorts(
        _mm512_cvtepu8_epi16(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes))));
  }

  // One permutation gives half of a block's rows. Those of four blocks are then transposed.
  [[gnu::always_inline]] static void load_rows(BlockRow blocks, size_t n, U16 (&rows)[8]) {
#pragma GCC unroll 2
    for (size_t top = 0; top < 8; top += 4) {
      const auto half = [&](size_t i) {
        const int16_t* block = blocks[n + i];
        return _mm512_permutex2var_epi16(_mm512_loadu_si512(block),
                                         _mm512_loadu_si512(kOrigins.of + 8 * top),
                                         _mm512_loadu_si512(block + 32));
      };
      const __m512i a = _mm512_shuffle_i64x2(half(0), half(1), 0x44);
      const __m512i b = _mm512_shuffle_i64x2(half(2), half(3), 0x44);
      const __m512i c = _mm512_shuffle_i64x2(half(0), half(1), 0xee);
      const __m512i d = _mm512_shuffle_i64x2(half(2), half(3), 0xee);
      rows[top] = shorts(_mm512_shuffle_i64x2(a, b, 0x88));
      rows[top + 1] = shorts(_mm512_shuffle_i64x2(a, b, 0xdd));
      rows[top + 2] = shorts(_mm512_shuffle_i64x2(c, d, 0x88));
      rows[top + 3] = shorts(_mm512_shuffle_i64x2(c, d, 0xdd));
    }
  }

  static void store_rows(U16 v, uint8_t* upper, uint8_t* lower) {
    const __m512i rows =
        _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), raw(v));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(upper), _mm512_castsi512_si256(rows));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(lower), _mm512_extracti64x4_epi64(rows, 1));
  }
};

}  // namespace

void transform_blocks(BlockRow blocks, size_t count, const uint16_t* quantization, uint8_t* out,
                      ptrdiff_t stride) {
  JpegKernels<Avx512>::transform_blocks(blocks, count, quantization, out, stride);
}

void upsample(const uint8_t* near, const uint8_t* far, size_t count, uint8_t* out) {
  JpegKernels<Avx512>::upsample(near, far, count, out);
}

void ycc_to_rgb(Rgb planes, size_t count) { JpegKernels<Avx512>::ycc_to_rgb(planes, count); }

}  // namespace turboloader::avx512
