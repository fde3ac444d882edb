#include "transforms/sound/resampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>

#include "base/error.h"
#include "base/portable_math.h"
#include "transforms/sound/quad.h"

namespace turboloader::sound {
namespace {

constexpr size_t kTapsAtOnce = 4;
constexpr double kMostWeights = 1 << 24;
constexpr double kPi = 3.141592653589793;

double bessel_i0(double x) {
  double sum = 1;
  double term = 1;
  for (int k = 1; term > sum * 1e-17; ++k) {
    term *= x * x / (4.0 * k * k);
    sum += term;
  }
  return sum;
}

// `t` counts zero crossings.
double windowed_sinc(double t, const SincFilter& filter) {
  const double part = t / filter.zero_crossings;
  if (std::abs(part) >= 1) return 0;
  const double sinc = t == 0 ? 1 : portable::sin_pi(t) / (kPi * t);
  if (const std::optional<double> beta = filter.kaiser_beta)
    return sinc * bessel_i0(*beta * std::sqrt(1 - part * part)) / bessel_i0(*beta);
  const double cosine = portable::sin_pi(part / 2 + 0.5);
  return sinc * cosine * cosine;
}

}  // namespace

Resampler::Resampler(uint32_t from, uint32_t to, const SincFilter& filter)
    : from_(from / std::gcd(from, to)), to_(to / std::gcd(from, to)) {
  const double cutoff = std::min(1.0 * to / from, 1.0) * filter.rolloff;
  const double reach = std::floor(filter.zero_crossings / cutoff);
  if ((2 * reach + 2) * static_cast<double>(to_) > kMostWeights) {
    throw DataError("resampling from " + std::to_string(from) + " to " + std::to_string(to) +
                    " Hz would need too large a filter");
  }
  reach_ = static_cast<int64_t>(reach);
  taps_ = static_cast<size_t>(2 * reach_ + 1 + kTapsAtOnce) / kTapsAtOnce * kTapsAtOnce;
  for (int64_t phase = 0; phase < to_; ++phase) {
    const int64_t first = first_input(phase);
    for (int64_t input = first; input < first + static_cast<int64_t>(taps_); ++input) {
      const double distance =
          static_cast<double>(input * to_ - phase * from_) / static_cast<double>(to_);
      weights_.push_back(static_cast<float>(cutoff * windowed_sinc(distance * cutoff, filter)));
    }
    steps_.push_back(static_cast<uint32_t>(first_input(phase + 1) - first));
  }
}

Resampler::Range Resampler::inputs_for(Range outputs) const {
  const int64_t first = first_input(outputs.first);
  const int64_t last = first_input(outputs.first + static_cast<int64_t>(outputs.count));
  return {first, static_cast<size_t>(last - first) + taps_};
}

void Resampler::run(const float* inputs, Range outputs, float* out) const {
  auto phase = static_cast<size_t>(outputs.first % to_);
  for (size_t i = 0; i < outputs.count; ++i) {
    const float* const weights = &weights_[phase * taps_];
    const auto products = [=](size_t tap) {
      return load_quad(inputs + tap) * load_quad(weights + tap);
    };
    Quad sum = products(0);
    size_t tap = 4;
    for (; tap + 8 <= taps_; tap += 8) sum += products(tap) + products(tap + 4);
    if (tap < taps_) sum += products(tap);
    out[i] = (sum[0] + sum[2]) + (sum[1] + sum[3]);
    inputs += steps_[phase];
    phase = phase + 1 == steps_.size() ? 0 : phase + 1;
  }
}

}  // namespace turboloader::sound
