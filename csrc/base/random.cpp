#include "base/random.h"

#include <cmath>

#include "base/portable_math.h"

namespace turboloader {
namespace {

// Marsaglia's polar method.
double normal(Draws& draws) {
  while (true) {
    const double x = draws.uniform(-1, 1);
    const double y = draws.uniform(-1, 1);
    const double square = x * x + y * y;
    if (square > 0 && square < 1) return x * std::sqrt(-2 * portable::log(square) / square);
  }
}

double log_of_uniform(Draws& draws) { return portable::log(1 - draws.uniform()); }

// The logarithm of a gamma variate, which for a small shape would itself underflow. It is drawn
// for shape + 1 by Marsaglia and Tsang's method, and then scaled down.
double log_of_gamma(double shape, Draws& draws) {
  const double d = shape + 2.0 / 3;
  while (true) {
    const double z = normal(draws);
    const double root = 1 + z / std::sqrt(9 * d);
    if (root <= 0) continue;
    const double cube = root * root * root;
    if (log_of_uniform(draws) < z * z / 2 + d * (1 - cube + portable::log(cube))) {
      return portable::log(d * cube) + log_of_uniform(draws) / shape;
    }
  }
}

}  // namespace

uint64_t Draws::below(uint64_t count) {
  const uint64_t excess = (0 - count) % count;  // 2^64 mod count: the values that would bias it.
  uint64_t value = bits();
  while (value < excess) value = bits();
  return value % count;
}

double Draws::uniform(double low, double high) {
  return low + (high - low) * (static_cast<double>(bits() >> 11) * 0x1p-53);
}

double Draws::log_uniform(double low, double high) {
  return portable::exp(uniform(portable::log(low), portable::log(high)));
}

double Draws::beta(double alpha) {
  const double first = log_of_gamma(alpha, *this);
  return 1 / (1 + portable::exp(log_of_gamma(alpha, *this) - first));
}

}  // namespace turboloader
