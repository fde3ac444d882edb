#pragma once

#include <complex>
#include <cstddef>
#include <vector>

#include "transforms/sound/quad.h"

namespace turboloader::sound {

// A Fourier finds the power spectra of four real signals at once, one in each lane. It takes any
// length, and is fast for those with small prime factors.
class Fourier {
 public:
  struct Complex {
    Quad real;
    Quad imaginary;
  };

  explicit Fourier(size_t length);

  size_t bins() const { return length_ / 2 + 1; }
  void power(const Quad* signals, std::vector<Complex>& scratch, Quad* out) const;

 private:
  using Root = std::complex<float>;

  template <size_t kRadix>
  void pass(size_t radix, size_t done, const Complex* in, Complex* out) const;
  Root root(size_t number) const { return roots_[points_ < length_ ? 2 * number : number]; }

  size_t length_;
  size_t points_;  // A signal of even length is taken as half as many complex points.
  std::vector<size_t> radices_;
  std::vector<Root> roots_;  // These are the `length_` roots of unity, clockwise.
};

}  // namespace turboloader::sound
