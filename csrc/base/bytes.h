#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>
#include <string_view>

namespace turboloader {

// Borrowed bytes, such as a file's content. A string_view, for its bounds-checked slicing.
using Bytes = std::string_view;

inline Bytes as_bytes(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

inline const uint8_t* data_of(Bytes bytes) {
  return reinterpret_cast<const uint8_t*>(bytes.data());
}

inline bool starts_with(Bytes bytes, Bytes prefix) {
  return bytes.substr(0, prefix.size()) == prefix;
}

// The unsigned integer that up to four bytes spell.
inline uint32_t read_integer(Bytes bytes, bool big_endian = true) {
  uint32_t value = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    value = value << 8 | data_of(bytes)[big_endian ? i : bytes.size() - 1 - i];
  }
  return value;
}

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
              "stored values are taken as little-endian");

// Loads a little-endian value from memory that need not be aligned.
template <class T>
T load(const uint8_t* data) {
  T value;
  std::memcpy(&value, data, sizeof(T));
  return value;
}

// Unlike memcpy, this allows the null pointer of an empty array.
inline void copy_bytes(const void* from, size_t count, void* to) {
  if (count > 0) std::memcpy(to, from, count);
}

template <class T>
constexpr T divide_up(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
constexpr T round_up(T value, T multiple) {
  return divide_up(value, multiple) * multiple;
}

// Uninitialised, cache-aligned memory that a thread reuses from sample to sample.
class Scratch {
 public:
  // Room for `count` values. Invalidates what an earlier call returned.
  template <class T = uint8_t>
  T* reserve(size_t count) {
    const size_t bytes = count * sizeof(T);
    if (!data_ || bytes > capacity_) {
      data_.reset();
      data_.reset(::operator new(bytes, kAlignment));
      capacity_ = bytes;
    }
    return static_cast<T*>(data_.get());
  }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(void* data) const { ::operator delete(data, kAlignment); }
  };

  std::unique_ptr<void, Free> data_;
  size_t capacity_ = 0;
};

}  // namespace turboloader
