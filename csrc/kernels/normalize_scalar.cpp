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

}  // namespace turboloader::scalar
