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

// Returns the rows of a table as structs, whose members are all 64-bit integers.
template <class Row>
std::vector<Row> to_rows(const IndexArray& table) {
  if (table.ndim() != 2 || table.shape(1) * sizeof(uint64_t) != sizeof(Row)) {
    throw py::value_error("the table has the wrong number of columns");
  }
  std::vector<Row> rows(static_cast<size_t>(table.shape(0)));
  copy_bytes(table.data(), rows.size() * sizeof(Row), rows.data());
  return rows;
}

}  // namespace turboloader::bindings
