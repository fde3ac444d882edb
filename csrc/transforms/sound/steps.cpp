#include "transforms/sound/steps.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string>

#include "base/error.h"
#include "base/portable_math.h"

namespace turboloader::sound {
namespace {

constexpr size_t kLanes = 4;
constexpr float kLeastAmplitude = 1e-10F;

// This takes a positive number, has no branch, and gives the same bits everywhere.
float log10_of(float x) {
  constexpr int32_t kRootOfHalf = 0x3f3504f3;
  int32_t bits = 0;
  std::memcpy(&bits, &x, sizeof bits);
  const int32_t exponent = (bits - kRootOfHalf) >> 23;
  bits -= exponent * (1 << 23);
  float mantissa = 0;
  std::memcpy(&mantissa, &bits, sizeof bits);
  const float z = (mantissa - 1) / (mantissa + 1);
  const float square = z * z;
  const float series = 1 + square * (1 / 3.0F + square * (1 / 5.0F + square * (1 / 7.0F)));
  const float unless_finite = x - x;  // NOLINT(misc-redundant-expression): NaN stays NaN.
  return static_cast<float>(exponent) * 0.30102999566F + z * series * 0.86858896381F +
         unless_finite;
}

}  // namespace

void apply(const Steps& steps, Signal& signal, Key key) {
  for (size_t n = 0; n < steps.size(); ++n) steps[n]->apply(signal, key.with(n));
}

void Resample::apply(Signal& signal, Key /*key*/) const {
  const size_t length = signal.length();
  const Resampler::Range outputs{0, static_cast<size_t>(resampler_.count_outputs(length))};
  const Resampler::Range inputs = resampler_.inputs_for(outputs);
  const auto before = static_cast<size_t>(-inputs.first);
  signal.padded.assign(std::max(inputs.count, before + length), 0);
  signal.spare.resize(signal.rows() * outputs.count);
  for (size_t row = 0; row < signal.rows(); ++row) {
    std::copy_n(signal.values.data() + row * length, length, signal.padded.data() + before);
    resampler_.run(signal.padded.data(), outputs, signal.spare.data() + row * outputs.count);
  }
  signal.values.swap(signal.spare);
  signal.shape.back() = outputs.count;
}

// It adds silence at the end, for the lanes that have no frame.
void MelSpectrogram::pad(const float* samples, size_t count, std::vector<float>& padded) const {
  const size_t inner = count + 2 * options_.zeros;
  padded.assign(inner + 2 * margin() + kLanes * options_.hop, 0);
  float* const first = padded.data() + margin();
  float* const last = first + inner - 1;
  std::copy_n(samples, count, first + options_.zeros);
  if (options_.centring == PadMode::kConstant) return;
  for (size_t n = 1; n <= margin(); ++n) {
    const size_t inside = options_.centring == PadMode::kReflect ? n : 0;
    *(first - n) = first[inside];
    last[n] = *(last - inside);
  }
}

void MelSpectrogram::raise(std::vector<Quad>& powers) const {
  for (Quad& quad : powers) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const float power = quad[lane];
      if (options_.power == 1) {
        quad[lane] = std::sqrt(power);
      } else if (power > 0 && std::isfinite(power)) {
        quad[lane] = static_cast<float>(portable::exp(portable::log(power) * options_.power / 2));
      }
    }
  }
}

void MelSpectrogram::apply(Signal& signal, Key /*key*/) const {
  const std::vector<float>& window = options_.window;
  const size_t hop = options_.hop;
  const size_t inner = signal.length() + 2 * options_.zeros;
  const size_t least = options_.centring == PadMode::kReflect ? margin() + 1
                       : options_.centring                    ? 1
                                                              : window.size();
  if (inner < least) {
    throw DataError("it has " + std::to_string(inner) + " samples, and the spectrogram needs " +
                    std::to_string(least));
  }
  const size_t frames = 1 + (inner + 2 * margin() - window.size()) / hop;
  signal.spare.resize(signal.rows() * bands_.size() * frames);

  std::vector<Quad> windowed(window.size());
  std::vector<Quad> powers(fourier_.bins());
  std::vector<Fourier::Complex> scratch;
  for (size_t row = 0; row < signal.rows(); ++row) {
    pad(signal.values.data() + row * signal.length(), signal.length(), signal.padded);
    for (size_t frame = 0; frame < frames; frame += kLanes) {
      const float* x = signal.padded.data() + frame * hop;
      for (size_t n = 0; n < window.size(); ++n, ++x)
        windowed[n] = Quad{x[0], x[hop], x[2 * hop], x[3 * hop]} * window[n];
      fourier_.power(windowed.data(), scratch, powers.data());
      if (options_.power != 2) raise(powers);
      float* out = signal.spare.data() + row * bands_.size() * frames + frame;
      for (const auto& [first, weights] : bands_) {
        Quad sum{};
        for (size_t n = 0; n < weights.size(); ++n) sum += powers[first + n] * weights[n];
        for (size_t lane = 0; lane < kLanes && frame + lane < frames; ++lane) out[lane] = sum[lane];
        out += frames;
      }
    }
  }
  signal.values.swap(signal.spare);
  signal.shape.back() = bands_.size();
  signal.shape.push_back(frames);
}

void AmplitudeToDB::apply(Signal& signal, Key /*key*/) const {
  std::vector<float>& values = signal.values;
  const float multiplier = multiplier_;
  for (float& value : values) value = std::max(value, kLeastAmplitude);
  for (float& value : values) value = multiplier * log10_of(value);
  if (!top_db_ || values.empty()) return;
  // Each recording has its own floor. Axes before the last three count recordings.
  const auto axes = static_cast<ptrdiff_t>(std::min<size_t>(signal.shape.size(), 3));
  const auto each =
      static_cast<ptrdiff_t>(product({signal.shape.end() - axes, signal.shape.end()}));
  for (auto first = values.begin(); first != values.end(); first += each) {
    const float floor = *std::max_element(first, first + each) - *top_db_;
    std::for_each(first, first + each, [=](float& value) { value = std::max(value, floor); });
  }
}

void Masking::apply(Signal& signal, Key key) const {
  if (signal.shape.size() < 2) {
    throw DataError("masking needs a spectrogram, but the shape is " + to_string(signal.shape));
  }
  const size_t times = signal.length();
  const auto frequencies = static_cast<size_t>(signal.shape.end()[-2]);
  const auto extent = static_cast<double>(is_of_time_ ? times : frequencies);
  const double longest =
      std::min(static_cast<double>(longest_), std::floor(extent * largest_share_));
  for (size_t row = 0; row < signal.rows(); ++row) {
    Draws draws(key.with(is_by_channel_ ? row / frequencies : 0));
    const double length = draws.uniform(0, longest);
    const auto first = static_cast<size_t>(draws.uniform(0, extent - length));
    const size_t end = first + static_cast<size_t>(length);
    float* const values = signal.values.data() + row * times;
    if (is_of_time_) {
      std::fill(values + first, values + end, 0.0F);
    } else if (first <= row % frequencies && row % frequencies < end) {
      std::fill_n(values, times, 0.0F);
    }
  }
}

}  // namespace turboloader::sound
