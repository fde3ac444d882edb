#pragma once

#include <cstddef>
#include <cstdint>

namespace turboloader {

enum class DType : uint8_t { kUint8, kUint16, kInt16, kFloat16, kBfloat16, kFloat32 };

constexpr size_t size_of(DType type) {
  return type == DType::kUint8 ? 1 : type == DType::kFloat32 ? 4 : 2;
}

constexpr bool is_float(DType type) {
  return type == DType::kFloat16 || type == DType::kBfloat16 || type == DType::kFloat32;
}

}  // namespace turboloader
