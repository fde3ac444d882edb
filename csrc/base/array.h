#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/dtype.h"

namespace turboloader {

using Shape = std::vector<uint64_t>;

constexpr size_t kMaxRank = 64;

// `unit` times all the extents. It saturates, so that an absurd shape is over every limit.
inline uint64_t product(const Shape& shape, uint64_t unit = 1) {
  for (const uint64_t extent : shape) {
    if (__builtin_mul_overflow(unit, extent, &unit)) unit = UINT64_MAX;
  }
  return unit;
}

// Formats a shape as Python prints a tuple.
template <class Integer>
std::string to_string(const std::vector<Integer>& shape) {
  std::string text;
  for (const Integer extent : shape) text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "(" + text + (shape.size() == 1 ? ",)" : ")");
}

struct ArraySpec {
  DType dtype = DType::kUint8;
  Shape shape;

  uint64_t bytes() const { return product(shape, size_of(dtype)); }
  bool operator==(const ArraySpec& other) const {
    return dtype == other.dtype && shape == other.shape;
  }
};

// Borrowed values in C order and native byte order. They need not be aligned.
struct ArrayView {
  ArraySpec spec;
  const uint8_t* data = nullptr;

  static ArrayView of(Bytes bytes) { return {{DType::kBytes, {bytes.size()}}, data_of(bytes)}; }
  Bytes bytes() const { return as_bytes(data, static_cast<size_t>(spec.bytes())); }
};

// A Box is a rectangular part of an array.
struct Box {
  Shape start;
  Shape shape;
};

}  // namespace turboloader
