#include <cstring>

#include "kernels/kernels.h"

namespace turboloader::scalar {

Unstuffed unstuff(const uint8_t* in, size_t count, uint8_t* out) {
  Unstuffed done{0, 0};
  while (done.read < count) {
    const uint8_t* const from = in + done.read;
    const auto* found = static_cast<const uint8_t*>(std::memchr(from, 0xff, count - done.read));
    const size_t plain = (found != nullptr ? found : in + count) - from;
    std::memcpy(out + done.written, from, plain);
    done = {done.read + plain, done.written + plain};
    if (count - done.read < 2 || in[done.read + 1] != 0) break;
    out[done.written++] = 0xff;
    done.read += 2;
  }
  return done;
}

}  // namespace turboloader::scalar
