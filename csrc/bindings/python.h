// These helpers call Python from workers, and release the GIL while we wait.
//
// Note: threads and interpreter exit
//
// Before Python 3.14, a thread that asks for the GIL while the interpreter is exiting is ended with
// pthread_exit. That unwinds its C++ frames without the GIL, and aborts at the first noexcept. So
// at exit, the package stops its iterators and waits some seconds for their threads. One that is
// still stuck then is caught by `or_park`, which stops the unwinding where it reaches us and lets
// the thread sleep until the process ends, as Python 3.14 itself does. That cannot help within the
// frames of another library, such as torch.
//
// Note: threads and fork
//
// A thread that is new to Python makes its state before it has the GIL, under a lock of the
// interpreter's. Before 3.12, a child that is forked just then waits for that lock for ever. So
// `WithGil` makes the state itself, and keeps forks away meanwhile.
#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <exception>
#include <thread>
#include <utility>

#include "base/platform.h"
#include "engine/output.h"

namespace turboloader::bindings {

namespace py = pybind11;

inline void sleep_long() { std::this_thread::sleep_for(std::chrono::hours(1)); }

template <class Call>
void or_park(const Call& call) {
  struct Park {
    bool unwinding = true;
    ~Park() {
      while (unwinding) sleep_long();  // NOLINT: for ever
    }
  } park;
  call();
  park.unwinding = false;
}

class WithGil {
 public:
  WithGil();
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil();

  // Call this once, at import.
  static void guard_forks();

 private:
  PyThreadState* made_ = nullptr;  // This is set if the thread had no state before.
  PyGILState_STATE state_{};
};

class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) { platform::claim_thread_data(); }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    or_park([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_;
};

// Throws std::bad_alloc. py::bytes would throw another error, and leave Python's own set.
py::object to_bytes(Bytes bytes);

// Makes a str from text that may quote a damaged file.
py::object readable(Bytes text);

// Returns a reference that any thread may copy and drop.
Object hold(py::object object);

inline py::object borrow(const Object& object) {
  return py::reinterpret_borrow<py::object>(static_cast<PyObject*>(object.get()));
}

// PythonError carries a Python exception from a worker to the thread that takes the batch.
struct PythonError : std::exception {
  explicit PythonError(Object value) : value(std::move(value)) {}

  Object value;
};

// Call this while waiting without the GIL. On the main thread, it throws PythonError at Ctrl-C.
void check_signals();

// Defines the exception BadSample, which is Python's side of DataError.
void bind_bad_sample(py::module_& module);

// Calls a held function, with the GIL. Throws DataError if that raises BadSample, and otherwise
// PythonError.
py::object call(const Object& function, const py::tuple& arguments);

}  // namespace turboloader::bindings
