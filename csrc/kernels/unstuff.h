#pragma once

#include <cstddef>
#include <cstdint>

namespace turboloader {

struct Unstuffed {
  size_t read;
  size_t written;
};

// Copies a JPEG's entropy-coded bytes without the zero that follows each 0xff. It stops before an
// 0xff that no zero follows. `out` has room for `count` bytes, and any of them may be overwritten.
using Unstuff = Unstuffed(const uint8_t* in, size_t count, uint8_t* out);

}  // namespace turboloader
