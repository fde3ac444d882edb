#pragma once

#include "base/half.h"
#include "gpu/operations.h"

namespace turboloader::gpu {

// Returns the bits of a value in a float type, rounded as the CPU rounds it.
inline uint32_t bits_in(Type type, float value) {
  return type == Type::kFloat32   ? bits_of(value)
         : type == Type::kFloat16 ? to_float16(value)
                                  : to_bfloat16(value);
}

}  // namespace turboloader::gpu
