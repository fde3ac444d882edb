#include "base/permutation.h"

#include <cstddef>
#include <numeric>
#include <utility>

namespace turboloader {

Permutation::Permutation(uint64_t size, Key key) : size_(size) {
  Draws draws(key);
  if (size <= kSmall) {
    small_.resize(size);
    std::iota(small_.begin(), small_.end(), 0);
    for (size_t left = size; left > 1; --left) {
      std::swap(small_[left - 1], small_[draws.below(left)]);
    }
    return;
  }
  const int bits = 64 - __builtin_clzll(size - 1);
  low_bits_ = bits / 2;
  high_bits_ = bits - low_bits_;
  for (uint64_t& round_key : round_keys_) round_key = draws.bits();
}

// Each round waits for the last, so only several values at once keep a core busy.
template <size_t kLanes>
void Permutation::encipher(std::array<uint64_t, kLanes>& values) const {
  const uint64_t low_mask = (uint64_t{1} << low_bits_) - 1;
  const uint64_t high_mask = (uint64_t{1} << high_bits_) - 1;
  std::array<uint64_t, kLanes> low{};
  std::array<uint64_t, kLanes> high{};
  for (size_t i = 0; i < kLanes; ++i) {
    low[i] = values[i] & low_mask;
    high[i] = values[i] >> low_bits_;
  }
  // Addition, since rounds of exclusive-or can only make even permutations.
  for (size_t round = 0; round < round_keys_.size(); round += 2) {
    for (size_t i = 0; i < kLanes; ++i) {
      high[i] = (high[i] + Key::mix(round_keys_[round] ^ low[i])) & high_mask;
    }
    for (size_t i = 0; i < kLanes; ++i) {
      low[i] = (low[i] + Key::mix(round_keys_[round + 1] ^ high[i])) & low_mask;
    }
  }
  for (size_t i = 0; i < kLanes; ++i) values[i] = high[i] << low_bits_ | low[i];
}

uint64_t Permutation::operator[](uint64_t position) const {
  if (size_ <= kSmall) return small_[position];
  std::array<uint64_t, 1> value{position};
  do {
    encipher(value);
  } while (value[0] >= size_);
  return value[0];
}

void Permutation::apply(uint64_t* positions, size_t count) const {
  constexpr size_t kLanes = 4;
  std::vector<uint64_t*> open(count);
  std::iota(open.begin(), open.end(), positions);
  while (size_ > kSmall && open.size() >= kLanes) {
    size_t kept = 0;
    size_t next = 0;
    for (; next + kLanes <= open.size(); next += kLanes) {
      std::array<uint64_t, kLanes> values{};
      for (size_t i = 0; i < kLanes; ++i) values[i] = *open[next + i];
      encipher(values);
      for (size_t i = 0; i < kLanes; ++i) {
        *(open[kept] = open[next + i]) = values[i];
        kept += values[i] >= size_ ? 1 : 0;
      }
    }
    open.erase(open.begin() + static_cast<ptrdiff_t>(kept),
               open.begin() + static_cast<ptrdiff_t>(next));
  }
  for (uint64_t* position : open) *position = (*this)[*position];
}

}  // namespace turboloader
