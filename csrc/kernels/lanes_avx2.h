// This is the AVX2 part of lanes.h.
#pragma once

#include <immintrin.h>

namespace turboloader::simd {

using F32 = __m256;

inline F32 all(float value) { return _mm256_set1_ps(value); }
inline F32 to_float(I32 v) { return _mm256_cvtepi32_ps(as<__m256i>(v)); }
inline I32 truncate(F32 v) { return as<I32>(_mm256_cvttps_epi32(v)); }

inline Halves<U16> widen(U8 v) {
  return {as<U16>(_mm256_unpacklo_epi8(as<__m256i>(v), __m256i{})),
          as<U16>(_mm256_unpackhi_epi8(as<__m256i>(v), __m256i{}))};
}

inline Halves<I32> widen(U16 v) {
  return {as<I32>(_mm256_unpacklo_epi16(as<__m256i>(v), __m256i{})),
          as<I32>(_mm256_unpackhi_epi16(as<__m256i>(v), __m256i{}))};
}

inline U16 narrow(I32 a, I32 b) {
  return as<U16>(_mm256_packus_epi32(as<__m256i>(a), as<__m256i>(b)));
}

// The instruction takes its inputs as signed, so they must be under 2^15.
inline U8 narrow(U16 a, U16 b) {
  return as<U8>(_mm256_packus_epi16(as<__m256i>(a), as<__m256i>(b)));
}

inline U8 in_order(U8 v) {
  return as<U8>(
      _mm256_permutevar8x32_epi32(as<__m256i>(v), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

inline U8 pick(const void* bytes, U8 at) {
  return as<U8>(
      _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load<__m128i>(bytes)), as<__m256i>(at)));
}

inline U8 reversed(U8 v) {
  const __m256i order = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0));
  return as<U8>(_mm256_permute4x64_epi64(_mm256_shuffle_epi8(as<__m256i>(v), order), 0x4e));
}

inline uint32_t bits_set(U8 v) { return _mm256_movemask_epi8(as<__m256i>(v)); }

inline U32 spread(const uint8_t* bytes) {
  return as<U32>(_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(bytes))));
}

inline U16 high_product(U16 v, uint16_t factor) {
  return as<U16>(_mm256_mulhi_epu16(as<__m256i>(v), as<__m256i>(U16{} + factor)));
}

inline I32 quotient(I32 a, I32 b) { return truncate(to_float(a) / to_float(b)); }

inline U32 gather(const void* base, I32 at) {
  return as<U32>(_mm256_i32gather_epi32(static_cast<const int*>(base), as<__m256i>(at), 4));
}

inline F64x4 to_doubles(uint32_t texel) {
  return _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(static_cast<int>(texel))));
}

inline uint32_t to_texel(F64x4 v) {
  const __m128i words = _mm_packs_epi32(_mm256_cvttpd_epi32(v), __m128i{});
  return _mm_cvtsi128_si32(_mm_packus_epi16(words, words));
}

// A shuffle looks up 16 entries, and gives zero for a negative index. So each half of the table
// is held as the differences between its rows, and an index collects them until it has run out.
class ByteTable {
 public:
  explicit ByteTable(const uint8_t* entries) {
    const auto row = [=](size_t n) {
      return _mm256_broadcastsi128_si256(load<__m128i>(entries + 16 * n));
    };
    for (size_t n = 0; n < 16; ++n) steps_[n] = n % 8 == 0 ? row(n) : row(n) ^ row(n - 1);
  }

  U8 operator[](U8 index) const {
    auto lower = as<__m256i>(index);
    auto upper = as<__m256i>(index ^ 0x80);
    __m256i found{};
    for (size_t n = 0; n < 8; ++n) {
      found ^= _mm256_shuffle_epi8(steps_[n], lower) ^ _mm256_shuffle_epi8(steps_[n + 8], upper);
      lower = _mm256_subs_epi8(lower, _mm256_set1_epi8(16));
      upper = _mm256_subs_epi8(upper, _mm256_set1_epi8(16));
    }
    return as<U8>(found);
  }

 private:
  __m256i steps_[16];
};

// Among three runs of 16 bytes, each place holds each channel once. So two blends collect a
// channel, and one shuffle sorts it.
inline Channels load_rgb(const uint8_t* pixels) {
  const auto run = [=](size_t n) {
    return as<U8>(_mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(pixels + 48 + 16 * n),
                                      reinterpret_cast<const __m128i*>(pixels + 16 * n)));
  };
  const auto place = as<U8>(_mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)));
  const auto phase = as<U8>(
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0)));
  const auto channel = [&](uint8_t c, uint8_t in_second) {
    const U8 mixed = phase == c ? run(0) : phase == in_second ? run(1) : run(2);
    const U8 order = (place + place + place + c) & 15;
    return as<U8>(_mm256_shuffle_epi8(as<__m256i>(mixed), as<__m256i>(order)));
  };
  return {channel(0, 2), channel(1, 0), channel(2, 1)};
}

}  // namespace turboloader::simd
