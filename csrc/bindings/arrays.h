// Arrays to and from NumPy. Pixels are never copied.
#pragma once

#include <pybind11/numpy.h>

#include <vector>

#include "base/field_kind.h"
#include "bindings/python.h"

namespace turboloader::bindings {

using IndexArray = py::array_t<uint64_t, py::array::c_style | py::array::forcecast>;

DType dtype_named(const std::string& name);

// Copies a string of bytes into a Python `bytes`, and gives any other array to `to_numpy`.
py::object to_python(Array array);

// NumPy has no bfloat16, so that comes as a record with one uint16 member named "bfloat16".
py::array to_numpy(Array array);

// Views bytes or a contiguous array of numbers, which must outlive the view.
ArrayView view_of_value(const py::handle& value);

// Views a contiguous H,W,C array, which must outlive the view.
ImageView view_of(const py::array& image, bool has_alpha, const FieldKind& kind);

template <class T>
py::array_t<T> to_numpy(const std::vector<T>& values) {
  return py::array_t<T>(static_cast<py::ssize_t>(values.size()), values.data());
}

inline std::vector<uint64_t> to_vector(const IndexArray& values) {
  return {values.data(), values.data() + values.size()};
}

}  // namespace turboloader::bindings
