#include "base/portable_math.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace turboloader::portable {
namespace {

constexpr double kLn2 = 0.6931471805599453;
constexpr double kPi = 3.141592653589793;

// These are the coefficients of the sine's series in x * x, from the highest power down.
constexpr auto kSineTerms = [] {
  std::array<double, 11> terms{};
  double term = 1;
  for (size_t n = 1; n <= terms.size(); ++n) {
    terms[terms.size() - n] = term;
    term /= -static_cast<double>(2 * n * (2 * n + 1));
  }
  return terms;
}();

}  // namespace

double log(double x) {
  int exponent = 0;
  const double fraction = std::frexp(x, &exponent);
  const double z = (fraction - 1) / (fraction + 1);  // log(fraction) = 2 atanh(z), |z| <= 1/3
  double sum = 0;
  for (int odd = 31; odd > 0; odd -= 2) sum = sum * z * z + 1.0 / odd;
  return exponent * kLn2 + 2 * z * sum;
}

double exp(double x) {
  x = std::clamp(x, -1e4, 1e4);  // The result is zero or infinite long before.
  const double exponent = std::floor(x / kLn2 + 0.5);
  const double rest = x - exponent * kLn2;
  double sum = 1;
  for (int term = 13; term > 0; --term) sum = 1 + sum * rest / term;
  return std::ldexp(sum, static_cast<int>(exponent));
}

double sin_pi(double x) {
  if (std::abs(x) > 1) x = std::remainder(x, 2);
  if (std::abs(x) > 0.5) x = std::copysign(1, x) - x;
  if (std::abs(x) == 0.5) return 2 * x;
  const double angle = kPi * x;
  double sum = 0;
  for (const double term : kSineTerms) sum = sum * (angle * angle) + term;
  return angle * sum;
}

}  // namespace turboloader::portable
