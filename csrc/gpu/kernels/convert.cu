// Converts, normalises and lays out any view of any type. convert_levels.cu has the usual case.
#include "gpu/kernels/floats.cuh"
#include "gpu/kernels/work.cuh"

namespace turboloader::gpu {
namespace {

template <class T>
void convert_as(const Work<Convert>& work) {
  const Image<const T> in = work.input<T>();
  const Type type = work.op->out.type;
  const Image<T> same = work.output<T>();
  const float* mean = work[work.op->mean];
  const float* deviation = work[work.op->deviation];
  work.each_pixel(in, [&](int x, int y) {
#pragma unroll 1
    for (int c = 0; c < in.channels; ++c) {
      const T stored = in(x, y)[c];
      if (type < Type::kFloat32) {
        same(x, y)[c] = stored;
        continue;
      }
      const float scaled = static_cast<float>(stored) / (sizeof(T) == 1 ? 255 : 1);
      const uint32_t bits = bits_in(type, (scaled - mean[c]) / deviation[c]);
      const int at = same.at(x, y) + c * same.channel_step;
      if (type == Type::kFloat32) {
        reinterpret_cast<uint32_t*>(work.out)[at] = bits;
      } else {
        reinterpret_cast<uint16_t*>(work.out)[at] = static_cast<uint16_t>(bits);
      }
    }
  });
}

}  // namespace

TURBOLOADER_KERNEL(Convert, convert) {
  with_pixel_type(work.op->in.type, [&](auto value) { convert_as<decltype(value)>(work); });
}

}  // namespace turboloader::gpu
