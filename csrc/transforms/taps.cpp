#include "transforms/taps.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/portable_math.h"

namespace turboloader {
namespace {

constexpr int kOne = 1 << kWeightBits;

// These are Pillow's filters, as functions of the distance from an output's centre to an input's.
constexpr auto kBox = [](double x) { return x > -0.5 && x <= 0.5 ? 1.0 : 0.0; };

constexpr auto kTriangle = [](double x) { return std::max(1 - std::abs(x), 0.0); };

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
constexpr auto kRoundEach = [](double weight) {
  return static_cast<int32_t>(weight * kOne + std::copysign(0.5, weight));
};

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

template <class Round>
inline void Taps::add_weighted(int first, int count, Round to_fixed) {
  const size_t used = used_weights_;
  if (used + count > weights_.size()) {
    weights_.resize(2 * (used + count));
    fixed_weights_.resize(weights_.size());
  }
  taps_.push_back({first, count, static_cast<int32_t>(used)});
  used_weights_ += count;

  const double sum = std::accumulate(unscaled_.begin(), unscaled_.begin() + count, 0.0);
  for (int k = 0; k < count; ++k) {
    const double weight = sum == 0 ? 0 : unscaled_[k] / sum;
    weights_[used + k] = static_cast<float>(weight);
    fixed_weights_[used + k] = to_fixed(weight);
  }
}

// Shrinking stretches the curve over more inputs: that is the antialiasing. The order of the
// operations is Pillow's, because their rounding errors decide ties.
template <class Curve>
void Taps::add_filtered(const Axis& axis, double radius, Curve curve) {
  const Interval covered = axis.covered();
  const double scale = covered.length / axis.extent;
  const double stretch = std::max(scale, 1.0);
  const double squeeze = 1 / stretch;
  const double support = radius * stretch;
  unscaled_.resize(std::min(static_cast<int64_t>(2 * support) + 2, int64_t{axis.source.length}));

  for (int i = 0; i < axis.window.length; ++i) {
    const double centre = (axis.window.begin + i + 0.5) * scale + covered.begin;
    // Truncation is meant: these bounds are Pillow's.
    const double low = centre - support + 0.5;
    const double high = centre + support + 0.5;
    const int first = std::max(static_cast<int>(low), 0);
    const int count = std::min(static_cast<int>(high), axis.source.length) - first;
    for (int k = 0; k < count; ++k) {
      unscaled_[k] = curve((first + k - centre + 0.5) * squeeze);
    }
    add_weighted(first, count, kRoundEach);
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
    add_weighted(first, count, RoundRunningSum());
  }
}

}  // namespace turboloader
