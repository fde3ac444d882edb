// These functions convert stored numbers to the type that the user asked for.
#pragma once

#include <optional>
#include <vector>

#include "base/array.h"

namespace turboloader {

void swap_byte_order(DType type, uint8_t* data, size_t bytes);

// The CF conventions' packing, undone step by step as xarray does it.
struct Unpacking {
  DType dtype = DType::kFloat32;
  std::optional<double> scale;
  std::optional<double> offset;
  std::vector<double> missing;  // Stored values that become NaN.
};

// Converts like NumPy's astype, except that floats beyond an integer type's range are clamped and
// NaN is zero. A complex number becomes only a complex number. Neither array need be aligned.
void cast(DType from, const uint8_t* in, size_t count, DType to, uint8_t* out);

void unpack(DType from, const uint8_t* in, size_t count, const Unpacking& how, uint8_t* out);

}  // namespace turboloader
