#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/random.h"

namespace turboloader {

// A Permutation is a keyed shuffle of [0, size) that answers for any position in constant time and
// memory.
//
// It is a Feistel network on the next power of two, applied again while the result is out of range.
// A network of few bits reaches some orders far more often than others, so small sizes get a
// Fisher-Yates shuffle instead. Like the draws, the result must never change.
class Permutation {
 public:
  Permutation(uint64_t size, Key key);

  uint64_t size() const { return size_; }
  uint64_t operator[](uint64_t position) const;
  // Replaces positions, which are in range, by their values. It is several times as fast.
  void apply(uint64_t* positions, size_t count) const;

 private:
  static constexpr uint64_t kSmall = 1024;

  template <size_t kLanes>
  void encipher(std::array<uint64_t, kLanes>& values) const;

  uint64_t size_;
  std::vector<uint16_t> small_;
  std::array<uint64_t, 10> round_keys_{};
  int low_bits_ = 0;
  int high_bits_ = 0;
};

}  // namespace turboloader
