// Every target has vectors of four floats, or the compiler spells them out. So code that uses them
// needs no dispatch, and adds in the same order everywhere.
#pragma once

#include <cstring>

namespace turboloader::sound {

using Quad = float __attribute__((vector_size(16)));

inline Quad load_quad(const float* values) {
  Quad quad;
  std::memcpy(&quad, values, sizeof quad);
  return quad;
}

}  // namespace turboloader::sound
