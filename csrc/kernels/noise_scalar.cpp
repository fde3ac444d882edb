#include <array>
#include <cmath>

#include "base/portable_math.h"
#include "kernels/kernels.h"

namespace turboloader {
namespace {

// The z beyond which a share `tail` of the distribution lies, by Newton's method from nearby.
double quantile(double tail, double z) {
  for (int step = 0; step < 3; ++step) {
    const double density = portable::exp(-z * z / 2) * 0.3989422804014327;
    double series = 0;
    double term = z;
    for (int odd = 3; series + term != series; odd += 2) {
      series += term;
      term *= z * z / odd;
    }
    z += (0.5 - density * series - tail) / density;
  }
  return z;
}

auto make_knots() noexcept {
  constexpr int kSegments = 1 << kQuantileBits;
  std::array<float, kQuantileCount> knots{};
  double z = 0;
  for (int knot = 31 * kSegments - 1; knot >= 0; --knot) {
    z = quantile(std::ldexp(kSegments + knot % kSegments, knot / kSegments - kQuantileBits - 32),
                 z);
    knots[knot] = static_cast<float>(z);
  }
  return knots;
}

const auto kKnots = make_knots();

}  // namespace

const float* const kNormalQuantiles = kKnots.data();

void scalar::normals(uint64_t key, uint32_t first, size_t count, float* out) {
  for (uint32_t i = 0; i < count; ++i) out[i] = normal_number(first + i, key, kNormalQuantiles);
}

}  // namespace turboloader
