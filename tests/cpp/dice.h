#pragma once

#include <vector>

#include "base/image.h"
#include "base/random.h"

namespace turboloader {

// Seeded test input.
class Dice {
 public:
  explicit Dice(uint64_t seed) : draws_(Key{seed}) {}

  int between(int low, int high) { return low + static_cast<int>(draws_.below(high - low + 1)); }
  bool coin() { return between(0, 1) == 1; }

  std::vector<uint8_t> bytes(size_t count) {
    std::vector<uint8_t> values(count);
    for (uint8_t& value : values) value = static_cast<uint8_t>(draws_.bits());
    return values;
  }

  Rect rect_in(Size size) {
    const int width = between(1, size.width);
    const int height = between(1, size.height);
    return {between(0, size.width - width), between(0, size.height - height), width, height};
  }

 private:
  Draws draws_;
};

}  // namespace turboloader
