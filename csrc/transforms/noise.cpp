#include "transforms/noise.h"

#include <algorithm>
#include <type_traits>

#include "base/half.h"

namespace turboloader {
namespace {

// Calls `use(normals, first, count)` for runs of the `total` values from number `start` on.
template <class Use>
void with_normals(Key key, size_t start, size_t total, const Kernels& kernels, Use use) {
  alignas(64) std::array<float, 256 * kNoiseGroup> normals;
  for (size_t first = 0; first < total; first += normals.size()) {
    const size_t count = std::min(normals.size(), total - first);
    kernels.normals(key.value, static_cast<uint32_t>(start + first), count, normals.data());
    use(normals.data(), first, count);
  }
}

// The value is truncated, and wrapped round if it does not fit, as torch does it.
template <class T>
T to_integer(float value) {
  return static_cast<T>(static_cast<int32_t>(std::clamp(value, -1e9F, 1e9F)));
}

template <class Convert>
void erase_as(const Erasure& erasure, const ImageInfo& image, Layout layout, uint8_t* pixels,
              const Kernels& kernels, Convert convert) {
  const Rect& rect = erasure.rect;
  const size_t step = layout == Layout::kPlanar ? 1 : image.channels;
  size_t drawn = 0;
  for (int c = 0; c < image.channels; ++c) {
    const auto same = convert(erasure.value[c]);
    auto* channel = reinterpret_cast<std::decay_t<decltype(same)>*>(pixels) +
                    c * (layout == Layout::kPlanar ? image.pixels() : 1);
    for (size_t y = rect.top; y < static_cast<size_t>(rect.top) + rect.height; ++y) {
      auto* row = channel + (y * image.size.width + rect.left) * step;
      if (const auto [period, side, left, top] = erasure.grid; period > 0) {
        if (static_cast<int>((y - rect.top + top) % period) >= side) continue;
        for (int start = -left; start < rect.width; start += period) {
          const int end = std::min(start + side, rect.width);
          for (int x = std::max(start, 0); x < end; ++x) row[x * step] = same;
        }
        continue;
      }
      if (!erasure.noise) {
        for (int x = 0; x < rect.width; ++x) row[x * step] = same;
        continue;
      }
      with_normals(*erasure.noise, drawn, rect.width, kernels,
                   [&](const float* normals, size_t first, size_t count) {
                     for (size_t i = 0; i < count; ++i)
                       row[(first + i) * step] = convert(normals[i]);
                   });
      drawn += rect.width;
    }
  }
}

}  // namespace

void add_noise(const effects::AddNoise& effect, const Planes& image, const Kernels& kernels) {
  const auto change = [&](auto* values, auto add) {
    with_normals(effect.key, 0, image.pixels() * image.channels, kernels,
                 [=](const float* __restrict normals, size_t first, size_t count) {
                   auto* run = values + first;
                   for (size_t i = 0; i < count; ++i) run[i] = add(run[i], normals[i]);
                 });
  };
  const bool is_bytes = image.dtype == DType::kUint8;
  const float mean = effect.mean * (is_bytes ? 255 : 1);
  const float sigma = effect.sigma * (is_bytes ? 255 : 1);
  if (is_bytes) {
    const int16_t low = effect.clip ? 0 : INT16_MIN;
    const int16_t high = effect.clip ? 255 : INT16_MAX;
    change(image.plane(0), [=](uint8_t level, float z) {
      const float noise = std::min(std::max(-32000.0F, mean + z * sigma), 32000.0F);
      const auto sum = static_cast<int16_t>(level + static_cast<int>(noise));
      return static_cast<uint8_t>(std::min(std::max(sum, low), high));
    });
  } else if (effect.clip) {
    change(image.plane<float>(0), [=](float value, float z) {
      return std::min(std::max(value + (mean + z * sigma), 0.0F), 1.0F);
    });
  } else {
    change(image.plane<float>(0), [=](float value, float z) { return value + (mean + z * sigma); });
  }
}

void erase(const Erasure& erasure, const ImageInfo& image, Layout layout, uint8_t* pixels,
           const Kernels& kernels) {
  const auto with = [&](auto convert) {
    erase_as(erasure, image, layout, pixels, kernels, convert);
  };
  if (image.dtype == DType::kFloat32) {
    with([](float value) { return value; });
  } else if (is_float(image.dtype)) {
    with(image.dtype == DType::kFloat16 ? to_float16 : to_bfloat16);
  } else if (image.dtype == DType::kUint8) {
    with(to_integer<uint8_t>);
  } else {
    with(to_integer<uint16_t>);  // The same bits serve int16.
  }
}

}  // namespace turboloader
