#include "transforms/taps.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/portable_math.h"

namespace turboloader {
namespace {

constexpr int kOne = 1 << kWeightBits;

// These are Pillow's filters, as functions of the distance from an output's centre to an input's.
constexpr auto kBox = [](double x) { return x > -0.5 && x <= 0.5 ? 1.0 : 0.0; };

constexpr auto kTriangle = [](double x) {
  const double height = 1 - std::abs(x);
  return (height + std::abs(height)) / 2;  // This is max(height, 0), without a branch.
};

// The window's two constants are single precision in Pillow.
constexpr auto kHamming = [](double x) {
  x = std::abs(x);
  if (x == 0 || x >= 1) return x == 0 ? 1.0 : 0.0;
  const double window = 0.54F + 0.46F * portable::sin_pi(0.5 - x);
  return portable::sin_pi(x) / (x * 3.141592653589793) * window;
};

// Keys' cubic with a = -1/2.
constexpr auto kCubic = [](double x) {
  x = std::abs(x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
};

// sinc(x) sinc(x / 3), from one sine.
constexpr auto kLanczos = [](double x) {
  x = std::abs(x);
  if (x < 1e-9 || x >= 3) return x < 3 ? 1.0 : 0.0;
  const double third = portable::sin_pi(x / 3);
  return (3 - 4 * third * third) * third * third * 0.3039635509270133 / (x * x);  // 3 / pi^2
};

// A resize rounds each weight by itself, with halves away from zero, as Pillow does.
int32_t round_weight(double weight) {
  return static_cast<int32_t>(weight * kOne + std::copysign(0.5, weight));
}

// A blur rounds the running sum of its weights to 14 bits, so that they add up to exactly one and
// a flat image stays flat.
class RoundRunningSum {
 public:
  int32_t operator()(double weight) {
    running_ += weight;
    const int32_t owed = (static_cast<int32_t>(running_ * (2 * kSteps)) + 1) / 2;
    return (owed - std::exchange(given_, owed)) * (kOne / kSteps);
  }

 private:
  static constexpr int32_t kSteps = 1 << 14;
  double running_ = 0;
  int32_t given_ = 0;
};

int modulo(int value, int period) { return (value % period + period) % period; }

// Into [0, length), by mirrors that stand on the first and the last pixel.
int reflect(int at, int length) {
  if (length == 1) return 0;
  const int folded = modulo(at, 2 * length - 2);
  return std::min(folded, 2 * length - 2 - folded);
}

}  // namespace

void Taps::build(const Pass& pass, const Axis& axis) {
  taps_.clear();
  used_weights_ = 1;

  if (pass.kind == Pass::Resampling::kBlur && axis.margin > 0) {
    add_blurred(axis, pass.sigma);
  } else if (axis.extent == axis.source.length && !axis.region) {
    for (int i = 0; i < axis.window.length; ++i) add_single(axis.window.begin + i);
  } else if (pass.kind == Pass::Resampling::kPad) {
    add_padded(axis, pass.border.mode);
  } else if (pass.interpolation == Interpolation::kNearest) {
    add_nearest(axis);
  } else if (pass.interpolation == Interpolation::kBox) {
    add_filtered(axis, 0.5, kBox);
  } else if (pass.interpolation == Interpolation::kBilinear) {
    add_filtered(axis, 1, kTriangle);
  } else if (pass.interpolation == Interpolation::kHamming) {
    add_filtered(axis, 1, kHamming);
  } else if (pass.interpolation == Interpolation::kBicubic) {
    add_filtered(axis, 2, kCubic);
  } else {
    add_filtered(axis, 3, kLanczos);
  }
  if (axis.window.mirrored) std::reverse(taps_.begin(), taps_.end());

  int begin = axis.source.length - 1;  // At least one pixel, even if only the border shows.
  int end = 0;
  for (const Tap& tap : taps_) {
    if (tap.count == 0) continue;
    begin = std::min(begin, tap.first);
    end = std::max(end, tap.first + tap.count);
  }
  for (Tap& tap : taps_) tap.first = std::max(tap.first - begin, 0);
  reach_ = axis.source.part(begin, std::max(end - begin, 1));
}

// Pillow steps through the source by repeated addition, and its rounding errors decide ties.
void Taps::add_nearest(const Axis& axis) {
  const double step = axis.covered().length / axis.extent;
  double centre = axis.covered().begin + step / 2;
  for (int i = 0; i < axis.window.begin + axis.window.length; ++i) {
    if (i >= axis.window.begin) {
      add_single(std::min(static_cast<int>(centre), axis.source.length - 1));
    }
    centre += step;
  }
}

void Taps::add_padded(const Axis& axis, PadMode mode) {
  const int length = axis.source.length;
  for (int i = 0; i < axis.window.length; ++i) {
    const int at = axis.window.begin + i - axis.margin;
    if (at >= 0 && at < length) {
      add_single(at);
    } else if (mode == PadMode::kConstant) {
      taps_.push_back({0, 0, 0});
    } else if (mode == PadMode::kEdge) {
      add_single(at < 0 ? 0 : length - 1);
    } else if (mode == PadMode::kReflect) {
      add_single(reflect(at, length));
    } else {
      const int folded = modulo(at, 2 * length);
      add_single(std::min(folded, 2 * length - 1 - folded));
    }
  }
}

size_t Taps::add_weights(size_t count) {
  const size_t first = std::exchange(used_weights_, used_weights_ + count);
  if (used_weights_ > weights_.size()) {
    weights_.resize(2 * used_weights_);
    fixed_weights_.resize(weights_.size());
  }
  return first;
}

// Shrinking stretches the curve over more inputs: that is the antialiasing. The order of the
// operations is Pillow's, because their rounding errors decide ties.
//
// Outputs go in groups, as if each had as many inputs as the widest. The inner loops are then over
// the group, so that they have one length and no branches, and compile to vector code.
template <class Curve>
void Taps::add_filtered(const Axis& axis, double radius, Curve curve) {
  constexpr size_t kGroup = 16;
  const Interval covered = axis.covered();
  const double scale = covered.length / axis.extent;
  const double stretch = std::max(scale, 1.0);
  const double squeeze = 1 / stretch;
  const double support = radius * stretch;
  const int length = axis.source.length;
  unscaled_.resize(kGroup * std::min(static_cast<int64_t>(2 * support) + 2, int64_t{length}));
  taps_.resize(axis.window.length);

  for (size_t done = 0; done < taps_.size(); done += kGroup) {
    const size_t outputs = std::min(taps_.size() - done, kGroup);
    std::array<double, kGroup> centres{};
    std::array<int, kGroup> firsts{};
    std::array<int, kGroup> counts{};
    for (int i = 0; i < static_cast<int>(outputs); ++i) {
      centres[i] = (axis.window.begin + static_cast<int>(done) + i + 0.5) * scale + covered.begin;
      // Truncation is meant: these bounds are Pillow's.
      const double low = centres[i] - support + 0.5;
      const double high = centres[i] + support + 0.5;
      firsts[i] = std::max(static_cast<int>(low), 0);
      counts[i] = std::min(static_cast<int>(high), length) - firsts[i];
    }
    const int widest = *std::max_element(counts.begin(), counts.end());

    std::array<double, kGroup> sums{};
    for (int k = 0; k < widest; ++k) {
      double* const unscaled = &unscaled_[k * kGroup];
      for (size_t i = 0; i < outputs; ++i) {
        unscaled[i] = curve((firsts[i] + k - centres[i] + 0.5) * squeeze) * (k < counts[i] ? 1 : 0);
        sums[i] += unscaled[i];
      }
    }
    for (double& sum : sums) sum = sum == 0 ? HUGE_VAL : sum;

    const size_t start = add_weights(outputs * widest);
    for (int k = 0; k < widest; ++k) {
      std::array<float, kGroup> weights;  // NOLINT: the loop fills both
      std::array<int32_t, kGroup> fixed;  // NOLINT
      for (size_t i = 0; i < kGroup; ++i) {
        const double weight = unscaled_[k * kGroup + i] / sums[i];
        weights[i] = static_cast<float>(weight);
        fixed[i] = round_weight(weight);
      }
      for (size_t i = 0, at = start + k; i < outputs; ++i, at += widest) {
        weights_[at] = weights[i];
        fixed_weights_[at] = fixed[i];
      }
    }
    for (size_t i = 0; i < outputs; ++i) {
      taps_[done + i] = {firsts[i], counts[i], static_cast<int32_t>(start + i * widest)};
    }
  }
}

// Near an edge, the weight of a reflected input is added to that of the input itself.
void Taps::add_blurred(const Axis& axis, double sigma) {
  const int radius = axis.margin;
  const int length = axis.source.length;
  std::vector<double> bell(radius + 1);
  for (int k = 0; k <= radius; ++k) bell[k] = portable::exp(-(k / sigma) * (k / sigma) / 2);

  for (int at = axis.window.begin; at < axis.window.begin + axis.window.length; ++at) {
    if (at > std::max(radius, axis.window.begin) && at + radius < length) {
      Tap moved = taps_.back();
      ++moved.first;
      taps_.push_back(moved);
      continue;
    }
    const int first = std::max(at - radius, 0);
    const int count = std::min(at + radius + 1, length) - first;
    unscaled_.assign(count, 0);
    for (int k = -radius; k <= radius; ++k) {
      unscaled_[reflect(at + k, length) - first] += bell[std::abs(k)];
    }
    const double sum = std::accumulate(unscaled_.begin(), unscaled_.end(), 0.0);
    const size_t start = add_weights(count);
    RoundRunningSum to_fixed;
    for (int k = 0; k < count; ++k) {
      weights_[start + k] = static_cast<float>(unscaled_[k] / sum);
      fixed_weights_[start + k] = to_fixed(unscaled_[k] / sum);
    }
    taps_.push_back({first, count, static_cast<int32_t>(start)});
  }
}

}  // namespace turboloader
