#include "base/random.h"

#include <cmath>

namespace turboloader {
namespace {

// The C library's log and exp differ between platforms in the last bit, which could move a crop
// by a pixel. These series do not.
constexpr double kLn2 = 0.6931471805599453;

double portable_log(double x) {
  int exponent = 0;
  const double fraction = std::frexp(x, &exponent);
  const double z = (fraction - 1) / (fraction + 1);  // log(fraction) = 2 atanh(z), |z| <= 1/3
  double sum = 0;
  for (int odd = 31; odd > 0; odd -= 2) sum = sum * z * z + 1.0 / odd;
  return exponent * kLn2 + 2 * z * sum;
}

double portable_exp(double x) {
  const double exponent = std::floor(x / kLn2 + 0.5);
  const double rest = x - exponent * kLn2;
  double sum = 1;
  for (int term = 13; term > 0; --term) sum = 1 + sum * rest / term;
  return std::ldexp(sum, static_cast<int>(exponent));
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
  return portable_exp(uniform(portable_log(low), portable_log(high)));
}

}  // namespace turboloader
