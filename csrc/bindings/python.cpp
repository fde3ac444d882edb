#include "bindings/python.h"

namespace turboloader::bindings {

Object hold(py::object object) {
  return {object.release().ptr(), [](PyObject* held) {
            // Late in the exit there is no GIL to take, and nothing worth freeing.
            if (Py_IsInitialized() == 0) return;
            const WithGil gil;
            or_park([held] { Py_DECREF(held); });
          }};
}

py::object call(const Object& function, const py::tuple& arguments) {
  PyObject* result = nullptr;
  or_park([&] {
    result = PyObject_CallObject(static_cast<PyObject*>(function.get()), arguments.ptr());
  });
  if (result != nullptr) return py::reinterpret_steal<py::object>(result);
  const py::error_already_set error;
  if (error.trace()) PyException_SetTraceback(error.value().ptr(), error.trace().ptr());
  throw PythonError(hold(error.value()));
}

}  // namespace turboloader::bindings
