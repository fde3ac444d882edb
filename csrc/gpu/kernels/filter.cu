// Resizes, pads and blurs, by the CPU's own tables of taps.
#include "gpu/kernels/work.cuh"

namespace turboloader::gpu {
namespace {

// Calls `use(tap, first input, step between inputs, output)` for this block's pixels.
template <class T, class Use>
void each_tap(const Work<Filter>& work, Use use) {
  const Image<const T> in = work.input<T>();
  const Image<T> out = work.output<T>();
  const bool is_vertical = work.op->is_vertical;
  const Filter::Tap* taps = work[work.op->taps];
  work.each_pixel(out, [&](int x, int y) {
    const Filter::Tap tap = taps[is_vertical ? y : x];
    use(tap, is_vertical ? in(x, tap.first) : in(tap.first, y),
        is_vertical ? in.row_step : in.pixel_step, out(x, y));
  });
}

// kAtOnce channels share each weight's load.
template <int kAtOnce>
void filter_levels(const Work<Filter>& work) {
  const int32_t* weights = work[work.op->fixed_weights];
  const float* fill = work[work.op->fill];
  const int channels = kAtOnce > 1 ? kAtOnce : work.op->in.channels;
  each_tap<uint8_t>(
      work, [&](Filter::Tap tap, Pixel<const uint8_t> in, int step, Pixel<uint8_t> out) {
        for (int first = 0; first < channels; first += kAtOnce) {
          int sums[kAtOnce];
          for (int& sum : sums) sum = 1 << (Filter::kWeightBits - 1);
          for (int k = 0; k < tap.count; ++k) {
            const int weight = weights[tap.weights + k];
            for (int c = 0; c < kAtOnce; ++c) {
              sums[c] += weight * in.first[k * step + (first + c) * in.step];
            }
          }
          for (int c = 0; c < kAtOnce; ++c) {
            out[first + c] = tap.count == 0 ? truncated<uint8_t>(fill[first + c])
                                            : clamp_level(sums[c] >> Filter::kWeightBits);
          }
        }
      });
}

template <class T>
void filter_wide(const Work<Filter>& work) {
  const float* weights = work[work.op->weights];
  const float* fill = work[work.op->fill];
  const int channels = work.op->in.channels;
  each_tap<T>(work, [&](Filter::Tap tap, Pixel<const T> in, int step, Pixel<T> out) {
    for (int c = 0; c < channels; ++c) {
      float sum = tap.count == 0 ? fill[c] : 0;
#pragma unroll 1
      for (int k = 0; k < tap.count; ++k) {
        sum += weights[tap.weights + k] * static_cast<float>(in.first[k * step + c * in.step]);
      }
      out[c] = truncated<T>(sizeof(T) == sizeof(float) ? sum : rintf(sum));
    }
  });
}

}  // namespace

TURBOLOADER_KERNEL(Filter, filter) {
  with_pixel_type(work.op->in.type, [&](auto value) {
    if constexpr (sizeof value > 1) {
      filter_wide<decltype(value)>(work);
    } else if (work.op->in.channels == 3) {
      filter_levels<3>(work);
    } else {
      filter_levels<1>(work);
    }
  });
}

}  // namespace turboloader::gpu
