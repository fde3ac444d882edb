#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace turboloader {

enum class DType : uint8_t {
  kBool,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  kBytes,  // The items of a string of bytes, which is one value and no array of numbers.
};

struct DTypeInfo {
  const char* name;  // NumPy's, where it has one.
  char kind;
  uint8_t size;
};

inline constexpr std::array<DTypeInfo, 16> kDTypes{{
    {"bool", 'b', 1},
    {"uint8", 'u', 1},
    {"uint16", 'u', 2},
    {"uint32", 'u', 4},
    {"uint64", 'u', 8},
    {"int8", 'i', 1},
    {"int16", 'i', 2},
    {"int32", 'i', 4},
    {"int64", 'i', 8},
    {"float16", 'f', 2},
    {"bfloat16", 'f', 2},
    {"float32", 'f', 4},
    {"float64", 'f', 8},
    {"complex64", 'c', 8},
    {"complex128", 'c', 16},
    {"bytes", 'S', 1},
}};

constexpr const DTypeInfo& info_of(DType type) { return kDTypes[static_cast<size_t>(type)]; }
constexpr size_t size_of(DType type) { return info_of(type).size; }
constexpr bool is_float(DType type) { return info_of(type).kind == 'f'; }

}  // namespace turboloader
