// Arrays to and from NumPy. Pixels are never copied.
#pragma once

#include <pybind11/numpy.h>

#include <vector>

#include "bindings/python.h"

namespace turboloader::bindings {

using IndexArray = py::array_t<uint64_t, py::array::c_style | py::array::forcecast>;

// NumPy has no bfloat16, so that comes as a record with one uint16 member named "bfloat16".
py::array to_numpy(Array array);

// Of a contiguous H,W,C array, which must outlive the view.
ImageView view_of(const py::array& image, bool has_alpha);

inline std::vector<uint64_t> to_vector(const IndexArray& values) {
  return {values.data(), values.data() + values.size()};
}

}  // namespace turboloader::bindings
