#include "base/bytes.h"
#include "base/half.h"
#include "kernels/kernels.h"

namespace turboloader::scalar {

void normalize(const uint8_t* levels, const float* mean, const float* deviation,
               bool /*is_uniform*/, size_t count, DType type, uint8_t* out) {
  const auto store = [=](auto* values, auto convert) {
    for (size_t i = 0; i < count; ++i) {
      values[i] = convert((static_cast<float>(levels[i]) / 255 - mean[i]) / deviation[i]);
    }
  };
  if (type == DType::kFloat32) {
    store(reinterpret_cast<float*>(out), [](float value) { return value; });
  } else if (type == DType::kFloat16) {
    store(reinterpret_cast<uint16_t*>(out), to_float16);
  } else {
    store(reinterpret_cast<uint16_t*>(out), to_bfloat16);
  }
}

void normalize_wide(DType from, const uint8_t* values, size_t count, float mean, float deviation,
                    DType to, uint8_t* out) {
  const auto store = [=](auto type, auto convert) {
    for (size_t i = 0; i < count; ++i) {
      const auto value = static_cast<float>(load<decltype(type)>(values + i * sizeof type));
      const auto result = convert((value - mean) / deviation);
      std::memcpy(out + i * sizeof result, &result, sizeof result);
    }
  };
  const auto read_as = [=](auto type) {
    if (to == DType::kFloat32) return store(type, [](float value) { return value; });
    store(type, to == DType::kFloat16 ? to_float16 : to_bfloat16);
  };
  if (from == DType::kFloat32) return read_as(float{});
  from == DType::kUint16 ? read_as(uint16_t{}) : read_as(int16_t{});
}

}  // namespace turboloader::scalar
