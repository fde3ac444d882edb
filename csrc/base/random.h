// Randomness without state: every draw is a function of a key.
//
// Saved runs resume through these functions, so their results are part of the stored format and
// must never change. They use only integer and basic IEEE arithmetic, to agree on every platform.
#pragma once

#include <cstdint>
#include <string_view>

namespace turboloader {

// A Key is a hash of the words that led to it, such as (seed, epoch, position, index, step).
struct Key {
  uint64_t value = 0;

  static constexpr uint64_t kGolden = 0x9e3779b97f4a7c15;

  // The SplitMix64 finaliser: a bijection in which every input bit reaches every output bit.
  static constexpr uint64_t mix(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }

  constexpr Key with(uint64_t word) const { return {mix(mix(value + kGolden) ^ word)}; }

  constexpr Key with(std::string_view label) const {
    Key key = with(label.size());
    for (const char c : label) key = key.with(static_cast<uint8_t>(c));
    return key;
  }
};

// The sequence of draws that belongs to a key.
class Draws {
 public:
  explicit Draws(Key key) : counter_(key.value) {}

  uint64_t bits() { return Key::mix(counter_ += Key::kGolden); }

  // Uniform on [0, count).
  uint64_t below(uint64_t count);
  // Uniform on [low, high).
  double uniform(double low = 0, double high = 1);
  // Draws a number whose logarithm is uniform. Both bounds must be positive.
  double log_uniform(double low, double high);
  // Beta(alpha, alpha), for a positive alpha.
  double beta(double alpha);

 private:
  uint64_t counter_;
};

}  // namespace turboloader
