#include "transforms/sound/fourier.h"

#include <array>
#include <utility>

#include "base/portable_math.h"

namespace turboloader::sound {
namespace {

using Complex = Fourier::Complex;

Complex operator+(const Complex& a, const Complex& b) {
  return {a.real + b.real, a.imaginary + b.imaginary};
}
Complex operator-(const Complex& a, const Complex& b) {
  return {a.real - b.real, a.imaginary - b.imaginary};
}
Complex operator*(const Complex& a, float b) { return {a.real * b, a.imaginary * b}; }
Complex operator*(const Complex& a, std::complex<float> b) {
  return {a.real * b.real() - a.imaginary * b.imag(), a.real * b.imag() + a.imaginary * b.real()};
}
Complex times_minus_i(const Complex& a) { return {a.imaginary, -a.real}; }
Quad norm(const Complex& a) { return a.real * a.real + a.imaginary * a.imaginary; }

std::array<Complex, 2> butterfly(const std::array<Complex, 2>& x) {
  return {x[0] + x[1], x[0] - x[1]};
}

std::array<Complex, 4> butterfly(const std::array<Complex, 4>& x) {
  const auto [even_sum, even_difference] = butterfly(std::array{x[0], x[2]});
  const auto [odd_sum, odd_difference] = butterfly(std::array{x[1], x[3]});
  const Complex turned = times_minus_i(odd_difference);
  return {even_sum + odd_sum, even_difference + turned, even_sum - odd_sum,
          even_difference - turned};
}

std::array<Complex, 5> butterfly(const std::array<Complex, 5>& x) {
  constexpr float kCos72 = 0.30901699437F;
  constexpr float kCos144 = -0.80901699437F;
  constexpr float kSin72 = 0.95105651630F;
  constexpr float kSin144 = 0.58778525229F;
  const auto [outer_sum, outer_difference] = butterfly(std::array{x[1], x[4]});
  const auto [inner_sum, inner_difference] = butterfly(std::array{x[2], x[3]});
  const Complex first = x[0] + outer_sum * kCos72 + inner_sum * kCos144;
  const Complex second = x[0] + outer_sum * kCos144 + inner_sum * kCos72;
  const Complex first_turn = times_minus_i(outer_difference * kSin72 + inner_difference * kSin144);
  const Complex second_turn = times_minus_i(outer_difference * kSin144 - inner_difference * kSin72);
  return {x[0] + outer_sum + inner_sum, first + first_turn, second + second_turn,
          second - second_turn, first - first_turn};
}

}  // namespace

Fourier::Fourier(size_t length) : length_(length), points_(length % 2 == 0 ? length / 2 : length) {
  size_t rest = points_;
  for (; rest % 4 == 0; rest /= 4) radices_.push_back(4);
  for (size_t radix = 2; rest > 1; ++radix) {
    for (; rest % radix == 0; rest /= radix) radices_.push_back(radix);
  }
  for (size_t n = 0; n < length; ++n) {
    const double angle = 2.0 * static_cast<double>(n) / static_cast<double>(length);
    roots_.emplace_back(portable::sin_pi(angle + 0.5), -portable::sin_pi(angle));
  }
}

// This is a pass of Stockham's algorithm, which joins transforms of the length `done`. A kRadix of
// 0 stands for one that has no butterfly of its own.
template <size_t kRadix>
void Fourier::pass(size_t radix, size_t done, const Complex* in, Complex* out) const {
  const size_t part = points_ / radix;
  const size_t groups = part / done;
  for (size_t k = 0; k < done; ++k) {
    if constexpr (kRadix == 0) {
      for (size_t group = 0; group < groups; ++group) {
        for (size_t to = k; to < radix * done; to += done) {
          Complex sum{};
          for (size_t n = 0; n < radix; ++n)
            sum = sum + in[n * part + group * done + k] * root(n * to % (radix * done) * groups);
          out[group * done * radix + to] = sum;
        }
      }
    } else {
      std::array<Root, kRadix> twiddles;
      for (size_t n = 1; n < kRadix; ++n) twiddles[n] = root(n * k * groups);
      for (size_t group = 0; group < groups; ++group) {
        std::array<Complex, kRadix> x{in[group * done + k]};
        for (size_t n = 1; n < kRadix; ++n) {
          x[n] = in[n * part + group * done + k];
          if (k != 0) x[n] = x[n] * twiddles[n];
        }
        x = butterfly(x);
        for (size_t n = 0; n < kRadix; ++n) out[(group * kRadix + n) * done + k] = x[n];
      }
    }
  }
}

void Fourier::power(const Quad* signals, std::vector<Complex>& scratch, Quad* out) const {
  scratch.resize(2 * points_);
  Complex* values = scratch.data();
  Complex* spare = values + points_;
  const bool is_paired = points_ < length_;
  for (size_t n = 0; n < points_; ++n)
    values[n] = is_paired ? Complex{signals[2 * n], signals[2 * n + 1]} : Complex{signals[n], {}};

  size_t done = 1;
  for (const size_t radix : radices_) {
    const auto run = radix == 2   ? &Fourier::pass<2>
                     : radix == 4 ? &Fourier::pass<4>
                     : radix == 5 ? &Fourier::pass<5>
                                  : &Fourier::pass<0>;
    (this->*run)(radix, done, values, spare);
    std::swap(values, spare);
    done *= radix;
  }

  for (size_t bin = 0; bin < bins(); ++bin) {
    if (!is_paired) {
      out[bin] = norm(values[bin]);
      continue;
    }
    const Complex& own = values[bin == points_ ? 0 : bin];
    const Complex& mirror = values[bin == 0 ? 0 : points_ - bin];
    const auto [of_even, of_odd] =
        butterfly(std::array{own, Complex{mirror.real, -mirror.imaginary}});
    out[bin] = norm(of_even + times_minus_i(of_odd) * roots_[bin]) * 0.25F;
  }
}

}  // namespace turboloader::sound
