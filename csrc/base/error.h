#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

namespace turboloader {

// DataError means that a sample cannot be loaded. Its message is only the cause, and the caller
// that knows the file, index and field adds them. `on_error` applies to this type alone.
class DataError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A file is no longer the one that the dataset was opened with. This is no fault of one sample, so
// it is not a DataError, and `on_error` does not apply.
class FileChanged : public std::runtime_error {
 public:
  FileChanged(std::string path, const std::string& how)
      : std::runtime_error(how), path(std::move(path)) {}

  std::string path;
};

// Runs `action`. If that finds bad data, the cause gets `place()` before it.
template <class Describe, class Action>
decltype(auto) at_place(const Describe& place, const Action& action) {
  try {
    return action();
  } catch (const DataError& error) {
    throw DataError(place() + ": " + error.what());
  }
}

constexpr uint64_t kDefaultMaxBytes = uint64_t{1} << 30;

// Refuses `what` if it has more than `limit` bytes, before anything is allocated.
inline size_t checked_size(const char* what, uint64_t bytes, uint64_t limit) {
  if (bytes > limit || bytes > PTRDIFF_MAX) {
    throw DataError(std::string("the ") + what + " is too large, at " + std::to_string(bytes) +
                    " bytes; raise max_sample_bytes if the size is real");
  }
  return static_cast<size_t>(bytes);
}

// Refuses a width x height image of more than `limit` bytes, before anything is allocated.
inline void check_image_bytes(int64_t width, int64_t height, int64_t pixel_bytes, uint64_t limit) {
  const double bytes =
      static_cast<double>(width) * static_cast<double>(height) * static_cast<double>(pixel_bytes);
  if (bytes > static_cast<double>(limit)) {
    throw DataError("the image is too large: " + std::to_string(width) + "x" +
                    std::to_string(height) + " pixels would take more than " +
                    std::to_string(limit) + " bytes; raise max_sample_bytes if the size is real");
  }
}

}  // namespace turboloader
