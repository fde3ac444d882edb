#include "bindings/python.h"

#include <mutex>

namespace turboloader::bindings {
namespace {

PyObject* bad_sample = nullptr;  // Never released.
std::mutex new_state_mutex;

}  // namespace

WithGil::WithGil() {
  or_park([this] {
    if (PyGILState_GetThisThreadState() == nullptr) {
      while (Py_IsInitialized() == 0) sleep_long();
      const std::scoped_lock lock(new_state_mutex);
      made_ = PyThreadState_New(PyInterpreterState_Main());
    }
    if (made_ == nullptr) {
      state_ = PyGILState_Ensure();
    } else {
      PyEval_RestoreThread(made_);
    }
  });
}

WithGil::~WithGil() {
  or_park([this] {
    if (made_ == nullptr) {
      PyGILState_Release(state_);
    } else {
      PyThreadState_Clear(made_);
      PyThreadState_DeleteCurrent();
    }
  });
}

// These are Python's hooks and not pthread_atfork's, because they must wait without the GIL: under
// tracemalloc, making a state takes it.
void WithGil::guard_forks() {
  const py::cpp_function lock([] { new_state_mutex.lock(); }, py::call_guard<WithoutGil>());
  const py::cpp_function unlock([] { new_state_mutex.unlock(); });
  py::module_::import("os").attr("register_at_fork")(py::arg("before") = lock,
                                                     py::arg("after_in_parent") = unlock,
                                                     py::arg("after_in_child") = unlock);
}

void bind_bad_sample(py::module_& module) {
  bad_sample = py::exception<DataError>(module, "BadSample", PyExc_ValueError).release().ptr();
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const DataError& error) {
      py::set_error(bad_sample, readable(error.what()));
    }
  });
}

py::object to_bytes(Bytes bytes) {
  PyObject* made = PyBytes_FromStringAndSize(bytes.data(), static_cast<Py_ssize_t>(bytes.size()));
  if (made != nullptr) return py::reinterpret_steal<py::object>(made);
  PyErr_Clear();
  throw std::bad_alloc();
}

py::object readable(Bytes text) { return py::bytes(text).attr("decode")("utf-8", "replace"); }

Object hold(py::object object) {
  return {object.release().ptr(), [](PyObject* held) {
            // Late in the exit there is no GIL to take, and nothing worth freeing.
            if (Py_IsInitialized() == 0) return;
            const WithGil gil;
            or_park([held] { Py_DECREF(held); });
          }};
}

void check_signals() {
  if (PyGILState_GetThisThreadState() == nullptr) return;  // One of ours, and so not the main one.
  const WithGil gil;
  if (PyErr_CheckSignals() != 0) throw PythonError(hold(py::error_already_set().value()));
}

py::object call(const Object& function, const py::tuple& arguments) {
  PyObject* result = nullptr;
  or_park([&] {
    result = PyObject_CallObject(static_cast<PyObject*>(function.get()), arguments.ptr());
  });
  if (result != nullptr) return py::reinterpret_steal<py::object>(result);
  const py::error_already_set error;
  if (error.matches(bad_sample)) {
    const py::bytes cause = py::str(error.value()).attr("encode")("utf-8", "backslashreplace");
    throw DataError(std::string(cause));
  }
  if (error.trace()) PyException_SetTraceback(error.value().ptr(), error.trace().ptr());
  throw PythonError(hold(error.value()));
}

}  // namespace turboloader::bindings
