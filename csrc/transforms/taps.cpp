#include "transforms/taps.h"

#include <algorithm>
#include <cmath>

namespace turboloader {
namespace {

constexpr int kOne = 1 << kWeightBits;

constexpr auto kTriangle = [](double x) { return x < 1 ? 1 - x : 0; };

// Keys' cubic with a = -1/2, which is Pillow's.
constexpr auto kCubic = [](double x) {
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
};

int modulo(int value, int period) { return (value % period + period) % period; }

}  // namespace

void Taps::build(const Pass& pass, const Axis& axis) {
  taps_.clear();
  weights_.assign(1, 1);  // Shared by all single taps.
  fixed_weights_.assign(1, kOne);

  if (axis.extent == axis.source.length) {
    for (int i = 0; i < axis.window.length; ++i) add_single(axis.window.begin + i);
  } else if (pass.kind == Pass::Kind::kPad) {
    add_padded(axis, pass.border.mode);
  } else if (pass.interpolation == Interpolation::kNearest) {
    add_nearest(axis);
  } else if (pass.interpolation == Interpolation::kBilinear) {
    add_filtered(axis, 1, kTriangle);
  } else {
    add_filtered(axis, 2, kCubic);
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
  const double step = static_cast<double>(axis.source.length) / axis.extent;
  double centre = step / 2;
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
    const int at = axis.window.begin + i - axis.pad_before;
    if (at >= 0 && at < length) {
      add_single(at);
    } else if (mode == PadMode::kConstant) {
      taps_.push_back({0, 0, 0});
    } else if (mode == PadMode::kEdge || length == 1) {
      add_single(at < 0 ? 0 : length - 1);
    } else if (mode == PadMode::kReflect) {
      const int folded = modulo(at, 2 * length - 2);
      add_single(std::min(folded, 2 * length - 2 - folded));
    } else {
      const int folded = modulo(at, 2 * length);
      add_single(std::min(folded, 2 * length - 1 - folded));
    }
  }
}

// Shrinking stretches the curve over more inputs: that is the antialiasing.
template <class Curve>
void Taps::add_filtered(const Axis& axis, double radius, Curve curve) {
  const double scale = static_cast<double>(axis.source.length) / axis.extent;
  const double stretch = std::max(scale, 1.0);
  const double squeeze = 1 / stretch;
  const double support = radius * stretch;
  const size_t widest =
      std::min(static_cast<int64_t>(2 * support) + 2, int64_t{axis.source.length});
  size_t used = weights_.size();
  unscaled_.resize(widest);
  weights_.resize(used + widest * axis.window.length);
  fixed_weights_.resize(weights_.size());

  for (int i = 0; i < axis.window.length; ++i) {
    const double centre = (axis.window.begin + i + 0.5) * scale;
    // Truncation is meant: these bounds are Pillow's.
    const double low = centre - support + 0.5;
    const double high = centre + support + 0.5;
    const int first = std::max(static_cast<int>(low), 0);
    const int count = std::min(static_cast<int>(high), axis.source.length) - first;
    double total = 0;
    for (int k = 0; k < count; ++k) {
      unscaled_[k] = curve(std::abs(first + k + 0.5 - centre) * squeeze);
      total += unscaled_[k];
    }
    taps_.push_back({first, count, static_cast<int32_t>(used)});

    // Rounding the running sum, not each weight, makes them add up to exactly one however many
    // there are, so that a flat image stays flat. The sum is offset to keep it positive.
    const double share = 1 / total;
    double running = 1;
    int given = kOne;
    for (int k = 0; k < count; ++k, ++used) {
      const double weight = unscaled_[k] * share;
      running += weight;
      const int owed = (static_cast<int>(running * (2 * kOne)) + 1) / 2;
      weights_[used] = static_cast<float>(weight);
      fixed_weights_[used] = static_cast<int16_t>(owed - given);
      given = owed;
    }
  }
}

}  // namespace turboloader
