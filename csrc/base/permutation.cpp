#include "base/permutation.h"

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

uint64_t Permutation::operator[](uint64_t position) const {
  if (size_ <= kSmall) return small_[position];
  const uint64_t low_mask = (uint64_t{1} << low_bits_) - 1;
  const uint64_t high_mask = (uint64_t{1} << high_bits_) - 1;
  do {
    uint64_t low = position & low_mask;
    uint64_t high = position >> low_bits_;
    // Addition, since rounds of exclusive-or can only make even permutations.
    for (size_t round = 0; round < round_keys_.size(); round += 2) {
      high = (high + Key::mix(round_keys_[round] ^ low)) & high_mask;
      low = (low + Key::mix(round_keys_[round + 1] ^ high)) & low_mask;
    }
    position = high << low_bits_ | low;
  } while (position >= size_);
  return position;
}

}  // namespace turboloader
