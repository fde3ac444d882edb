#include <utility>

#include "kernels/kernels.h"

namespace turboloader::scalar {

void unzigzag(int16_t* stream, int16_t* block) {
  for (const uint8_t place : kZigzag.place) block[place] = std::exchange(*stream++, 0);
}

}  // namespace turboloader::scalar
