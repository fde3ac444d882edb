#include <immintrin.h>

#include "kernels/kernels.h"

namespace turboloader::simd {
namespace {

constexpr size_t kLanes = 8;

__m128i to_bfloat16(__m256 values) {
  const __m256i bits = _mm256_castps_si256(values);
  const __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
  const __m256i bias = _mm256_add_epi32(odd, _mm256_set1_epi32(0x7fff));
  const __m256i rounded = _mm256_srli_epi32(_mm256_add_epi32(bits, bias), 16);
  return _mm_packus_epi32(_mm256_castsi256_si128(rounded), _mm256_extracti128_si256(rounded, 1));
}

}  // namespace

void normalize(const uint8_t* levels, const float* mean, const float* deviation, bool is_uniform,
               size_t count, DType type, uint8_t* out) {
  if (count < kLanes) {
    scalar::normalize(levels, mean, deviation, is_uniform, count, type, out);
    return;
  }
  const auto values = [=](size_t i) {
    const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(levels + i));
    const __m256 level = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(bytes));
    const __m256 unit = _mm256_add_ps(_mm256_mul_ps(level, _mm256_set1_ps(kLevelHigh)),
                                      _mm256_mul_ps(level, _mm256_set1_ps(kLevelLow)));
    return _mm256_div_ps(_mm256_sub_ps(unit, _mm256_loadu_ps(mean + i)),
                         _mm256_loadu_ps(deviation + i));
  };
  const auto each = [=](auto store) {
    for (size_t i = 0; i + kLanes < count; i += kLanes) store(i, values(i));
    store(count - kLanes, values(count - kLanes));  // May overlap.
  };
  if (type == DType::kFloat32) {
    each([=](size_t i, __m256 v) { _mm256_storeu_ps(reinterpret_cast<float*>(out) + i, v); });
  } else if (type == DType::kFloat16) {
    each([=](size_t i, __m256 v) {
      _mm_storeu_si128(reinterpret_cast<__m128i*>(out + 2 * i),
                       _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
    });
  } else {
    each([=](size_t i, __m256 v) {
      _mm_storeu_si128(reinterpret_cast<__m128i*>(out + 2 * i), to_bfloat16(v));
    });
  }
}

// A NaN may have any bits, and rounding those could make a number of it. So the scalar code takes
// over at the first.
void normalize_wide(DType from, const uint8_t* values, size_t count, float mean, float deviation,
                    DType to, uint8_t* out) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    __m256 v;
    if (from == DType::kFloat32) {
      v = _mm256_loadu_ps(reinterpret_cast<const float*>(values) + i);
    } else {
      const __m128i words = _mm_loadu_si128(reinterpret_cast<const __m128i*>(values + 2 * i));
      v = _mm256_cvtepi32_ps(from == DType::kUint16 ? _mm256_cvtepu16_epi32(words)
                                                    : _mm256_cvtepi16_epi32(words));
    }
    v = _mm256_div_ps(_mm256_sub_ps(v, _mm256_set1_ps(mean)), _mm256_set1_ps(deviation));
    if (to == DType::kFloat32) {
      _mm256_storeu_ps(reinterpret_cast<float*>(out) + i, v);
      continue;
    }
    if (_mm256_movemask_ps(_mm256_cmp_ps(v, v, _CMP_UNORD_Q)) != 0) break;
    _mm_storeu_si128(
        reinterpret_cast<__m128i*>(out + 2 * i),
        to == DType::kFloat16 ? _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT) : to_bfloat16(v));
  }
  scalar::normalize_wide(from, values + i * (from == DType::kFloat32 ? 4 : 2), count - i, mean,
                         deviation, to, out + i * (to == DType::kFloat32 ? 4 : 2));
}

}  // namespace turboloader::simd
