#pragma once

#include <vector>

#include "kernels/kernels.h"
#include "transforms/plan.h"

namespace turboloader {

// For one axis of a pass, Taps holds the inputs and weights of each output. Copies, flips, pads,
// resizes and blurs all come down to this.
class Taps {
 public:
  void build(const Pass& pass, const Axis& axis);

  // The part of the input that is read. Taps count from its start, in its direction.
  const PixelRange& reach() const { return reach_; }

  size_t size() const { return taps_.size(); }
  const Tap& operator[](size_t output) const { return taps_[output]; }
  const float* weights(const Tap& tap) const { return weights_.data() + tap.weights; }
  size_t weight_count() const { return used_weights_; }

  Filter filter(size_t first, size_t count) const {
    return {taps_.data() + first, count, fixed_weights_.data()};
  }

 private:
  // A copy from a temporary would stall on loading what was just stored in parts.
  void add_single(int input) { taps_.emplace_back() = {input, 1, 0}; }
  void add_nearest(const Axis& axis);
  void add_padded(const Axis& axis, PadMode mode);
  template <class Curve>
  void add_filtered(const Axis& axis, double radius, Curve curve);
  void add_blurred(const Axis& axis, double sigma);
  size_t add_weights(size_t count);  // Returns where they begin.

  std::vector<Tap> taps_;
  std::vector<float> weights_{1};  // The first is shared by all single taps.
  std::vector<int32_t> fixed_weights_{1 << kWeightBits};
  size_t used_weights_ = 1;
  std::vector<double> unscaled_;
  PixelRange reach_;
};

inline Rect reach_of(const Taps& x, const Taps& y) {
  return {x.reach().begin, y.reach().begin, x.reach().length, y.reach().length};
}

}  // namespace turboloader
