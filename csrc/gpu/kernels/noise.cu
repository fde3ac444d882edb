// Noise and erasing. As in transforms/noise.cpp, values are numbered plane by plane.
#include "gpu/kernels/floats.cuh"
#include "gpu/kernels/work.cuh"
#include "kernels/noise.h"

namespace turboloader::gpu {
namespace {

// Calls `use(value, its channel, its number)`.
template <class T, class Op, class Use>
void each_value(const Work<Op>& work, Use use) {
  const Image<T> image = work.template output<T>();
  work.each_pixel(image, [&](int x, int y) {
#pragma unroll 1
    for (int c = 0; c < image.channels; ++c) {
      use(image(x, y)[c], c, static_cast<uint32_t>(c * image.pixels() + y * image.width + x));
    }
  });
}

template <class T, class Convert>
void erase_as(const Work<Erase>& work, Convert convert) {
  const Erase op = *work.op;
  const float* values = work[op.values];
  const auto is_spared = [&](uint32_t at) { return static_cast<int>(at % op.period) >= op.side; };
  each_value<T>(work, [&](T& value, int channel, uint32_t number) {
    if (op.period > 0 && (is_spared(number % op.out.width + op.left) ||
                          is_spared(number / op.out.width % op.out.height + op.top))) {
      return;
    }
    value = convert(op.is_noise ? normal_number(number, op.key, values) : values[channel]);
  });
}

}  // namespace

TURBOLOADER_KERNEL(AddNoise, add_noise) {
  const AddNoise op = *work.op;
  const auto normal = [&](uint32_t number) {
    return normal_number(number, op.key, work[op.quantiles]);
  };
  if (op.in.type == Type::kUint8) {
    each_value<uint8_t>(work, [&](uint8_t& level, int, uint32_t number) {
      const float noise = op.mean * 255 + normal(number) * (op.sigma * 255);
      const int sum = level + static_cast<int>(fminf(fmaxf(noise, -32000), 32000));
      level = op.clip ? clamp_level(sum) : static_cast<uint8_t>(sum);
    });
  } else {
    each_value<float>(work, [&](float& value, int, uint32_t number) {
      const float sum = value + (op.mean + normal(number) * op.sigma);
      value = op.clip && sum < 0 ? 0 : op.clip && sum > 1 ? 1 : sum;
    });
  }
}

TURBOLOADER_KERNEL(Erase, erase) {
  const Type type = work.op->out.type;
  const auto wrapped = [](float value) {
    return static_cast<int>(fminf(fmaxf(value, -1e9F), 1e9F));
  };
  if (type == Type::kUint8) return erase_as<uint8_t>(work, wrapped);
  if (type == Type::kFloat32) return erase_as<float>(work, [](float value) { return value; });
  erase_as<uint16_t>(work, [=](float value) -> int {
    return type < Type::kFloat32 ? wrapped(value) : bits_in(type, value);
  });
}

}  // namespace turboloader::gpu
