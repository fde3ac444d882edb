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

// Normalises one channel of a row into its place in the output.
template <class T, class Convert>
void store_row(const float* values, const Pass& pass, Layout layout, size_t channel, size_t row,
               T* out, Convert convert) {
  const size_t width = pass.output.size.width;
  const float mean = pass.normalization.mean[channel];
  const float deviation = pass.normalization.deviation[channel];
  const auto store = [=](T* to, auto step) {
    for (size_t x = 0; x < width; ++x) to[x * step] = convert((values[x] - mean) / deviation);
  };
  if (layout == Layout::kPlanar) {
    store(out + channel * pass.output.pixels() + row * width, std::integral_constant<size_t, 1>());
  } else {
    store(out + row * width * pass.output.channels + channel, pass.output.channels);
  }
}

// One channel of one row, filtered along it.
template <class T>
void filter_row(const T* pixels, size_t step, const Pass& pass, const Taps& x, float fill,
                float* out) {
  if (pass.kind == Pass::Resampling::kCopy && !pass.x.window.mirrored) {
    for (size_t column = 0; column < x.size(); ++column) out[column] = pixels[column * step];
    return;
  }
  for (size_t column = 0; column < x.size(); ++column) {
    const Tap& tap = x[column];
    float sum = tap.count == 0 ? fill : 0;
    for (int k = 0; k < tap.count; ++k) {
      sum += x.weights(tap)[k] * static_cast<float>(pixels[input_of(x, tap, k) * step]);
    }
    out[column] = representable<T>(sum);
  }
}

}  // namespace

template <class T>
void WidePass::run_as(const Pass& pass, const Taps& x, const Taps& y, const ImageView& source,
                      Layout layout, int channel, uint8_t* out) {
  const size_t length = x.size();
  const float fill = pass.border.fill[channel];
  auto* const rows = rows_.reserve<float>(length * source.size.height);
  auto* const line = line_.reserve<float>(length);
  for (int row = 0; row < source.size.height; ++row) {
    filter_row(reinterpret_cast<const T*>(source.row(row) + channel * source.channel_step()),
               source.pixel_step() / sizeof(T), pass, x, fill, rows + row * length);
  }

  for (size_t row = 0; row < y.size(); ++row) {
    const Tap& tap = y[row];
    std::fill_n(line, length, tap.count == 0 ? fill : 0);
    for (int k = 0; k < tap.count; ++k) {
      const float weight = y.weights(tap)[k];
      const float* input = rows + input_of(y, tap, k) * length;
      for (size_t i = 0; i < length; ++i) line[i] += weight * input[i];
    }
    std::transform(line, line + length, line, representable<T>);

    const auto store = [&](auto convert) {
      store_row(line, pass, layout, channel, row, reinterpret_cast<decltype(convert(0.0F))*>(out),
                convert);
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
  const DType type = pass.output.dtype;
  const bool has_planes = source.pixel_step() == size_of(source.dtype) &&
                          (layout == Layout::kPlanar || source.channels == 1);
  if (pass.kind == Pass::Resampling::kCopy && !pass.x.window.mirrored && has_planes &&
      is_float(type)) {
    for (int c = 0; c < source.channels; ++c) {
      for (size_t row = 0; row < y.size(); ++row, out += x.size() * size_of(type)) {
        kernels_.normalize_wide(
            source.dtype, source.row(input_of(y, y[row], 0)) + c * source.channel_step(), x.size(),
            pass.normalization.mean[c], pass.normalization.deviation[c], type, out);
      }
    }
    return;
  }
  const auto run_channel = source.dtype == DType::kUint16  ? &WidePass::run_as<uint16_t>
                           : source.dtype == DType::kInt16 ? &WidePass::run_as<int16_t>
                                                           : &WidePass::run_as<float>;
  for (int c = 0; c < source.channels; ++c)
    (this->*run_channel)(pass, x, y, source, layout, c, out);
}

}  // namespace turboloader
