#include "transforms/wide_pass.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "base/half.h"

namespace turboloader {
namespace {

// The value of type T that is nearest.
template <class T>
float representable(float value) {
  if constexpr (std::is_integral_v<T>) {
    return std::clamp<float>(std::nearbyint(value), std::numeric_limits<T>::min(),
                             std::numeric_limits<T>::max());
  }
  return value;
}

// The k-th input of a tap, as a position in the source.
int input_of(const Taps& taps, const Tap& tap, int k) {
  return taps.reach().mirrored ? taps.reach().length - 1 - tap.first - k : tap.first + k;
}

// Normalises a row of interleaved values into its place in the output.
template <class T, class Convert>
void store_row(const float* values, const Pass& pass, Layout layout, size_t row, T* out,
               Convert convert) {
  const size_t width = pass.output.size.width;
  const size_t channels = pass.output.channels;
  const bool planar = layout == Layout::kPlanar;
  const size_t step = planar ? 1 : channels;
  for (size_t c = 0; c < channels; ++c) {
    const float mean = pass.normalization.mean[c];
    const float deviation = pass.normalization.deviation[c];
    T* to = out + row * width * step + c * (planar ? width * pass.output.size.height : 1);
    for (size_t x = 0; x < width; ++x) {
      to[x * step] = convert((values[x * channels + c] - mean) / deviation);
    }
  }
}

}  // namespace

template <class T>
void WidePass::run_as(const Pass& pass, const Taps& x, const Taps& y, const ImageView& source,
                      Layout layout, uint8_t* out) {
  const size_t channels = source.channels;
  const size_t length = x.size() * channels;
  auto* const rows = rows_.reserve<float>(length * source.size.height);
  auto* const line = line_.reserve<float>(length);

  float* next = rows;
  for (int row = 0; row < source.size.height; ++row) {
    const auto* pixels = reinterpret_cast<const T*>(source.row(row));
    for (size_t column = 0; column < x.size(); ++column) {
      const Tap& tap = x[column];
      for (size_t c = 0; c < channels; ++c) {
        float sum = tap.count == 0 ? pass.border.fill[c] : 0;
        for (int k = 0; k < tap.count; ++k) {
          sum += x.weights(tap)[k] * static_cast<float>(pixels[input_of(x, tap, k) * channels + c]);
        }
        *next++ = representable<T>(sum);
      }
    }
  }

  for (size_t row = 0; row < y.size(); ++row) {
    const Tap& tap = y[row];
    std::fill_n(line, length, 0);
    for (size_t i = 0; tap.count == 0 && i < length; ++i) line[i] = pass.border.fill[i % channels];
    for (int k = 0; k < tap.count; ++k) {
      const float weight = y.weights(tap)[k];
      const float* input = rows + input_of(y, tap, k) * length;
      for (size_t i = 0; i < length; ++i) line[i] += weight * input[i];
    }
    std::transform(line, line + length, line, representable<T>);

    const auto store = [&](auto convert) {
      store_row(line, pass, layout, row, reinterpret_cast<decltype(convert(0.0F))*>(out), convert);
    };
    if (pass.output.dtype == DType::kFloat16) {
      store(to_float16);
    } else if (pass.output.dtype == DType::kBfloat16) {
      store(to_bfloat16);
    } else if (pass.output.dtype == DType::kFloat32) {
      store([](float value) { return value; });
    } else {
      store([](float value) { return static_cast<T>(value); });
    }
  }
}

void WidePass::run(const Pass& pass, const Taps& x, const Taps& y, const ImageView& source,
                   Layout layout, uint8_t* out) {
  if (source.dtype == DType::kUint16) {
    run_as<uint16_t>(pass, x, y, source, layout, out);
  } else if (source.dtype == DType::kInt16) {
    run_as<int16_t>(pass, x, y, source, layout, out);
  } else {
    run_as<float>(pass, x, y, source, layout, out);
  }
}

}  // namespace turboloader
