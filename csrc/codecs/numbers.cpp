#include "codecs/numbers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <tuple>
#include <type_traits>

#include "base/error.h"
#include "base/half.h"

namespace turboloader {
namespace {

// Conversions go through blocks of a wide type, so that n types need 2n loops and not n * n.
constexpr size_t kBlock = 256;

struct Bool {
  uint8_t bits;
};
struct Float16 {
  uint16_t bits;
};
struct Bfloat16 {
  uint16_t bits;
};

// Calls `visit` with a value of a real type.
template <class Visit>
void with_type(DType type, const Visit& visit) {
  using Types = std::tuple<Bool, uint8_t, uint16_t, uint32_t, uint64_t, int8_t, int16_t, int32_t,
                           int64_t, Float16, Bfloat16, float, double>;  // The order is DType's.
  static_assert(std::tuple_size_v<Types> == static_cast<size_t>(DType::kComplex64));
  size_t number = 0;
  const auto offer = [&](auto value) {
    if (number++ == static_cast<size_t>(type)) visit(value);
  };
  std::apply([&](auto... values) { (offer(values), ...); }, Types{});
}

// Rounds so that rounding again, to fewer bits, is as good as rounding once.
float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || !std::isfinite(nearest)) return nearest;
  return float_of((bits_of(nearest) - (std::abs(nearest) > std::abs(value) ? 1 : 0)) | 1);
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<From, Bool>) {
    return value.bits != 0;
  } else if constexpr (std::is_same_v<From, Float16>) {
    return convert<To>(from_float16(value.bits));
  } else if constexpr (std::is_same_v<From, Bfloat16>) {
    return convert<To>(from_bfloat16(value.bits));
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {value != 0};
  } else if constexpr (std::is_same_v<To, Float16>) {
    return {to_float16(round_to_odd(static_cast<double>(value)))};
  } else if constexpr (std::is_same_v<To, Bfloat16>) {
    return {to_bfloat16(round_to_odd(static_cast<double>(value)))};
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    return value <= static_cast<From>(Limits::min()) ? Limits::min() : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class Wide, class Adjust>
void convert_through(DType from, const uint8_t* in, size_t count, DType to, uint8_t* out,
                     const Adjust& adjust) {
  std::array<Wide, kBlock> block;  // NOLINT: written before it is read
  for (size_t done = 0; done < count; done += kBlock) {
    const size_t size = std::min(kBlock, count - done);
    with_type(from, [&](auto type) {
      const uint8_t* first = in + done * sizeof(type);
      for (size_t i = 0; i < size; ++i) {
        block[i] = convert<Wide>(load<decltype(type)>(first + i * sizeof(type)));
      }
    });
    adjust(block.data(), size);
    with_type(to, [&](auto type) {
      uint8_t* first = out + done * sizeof(type);
      for (size_t i = 0; i < size; ++i) {
        type = convert<decltype(type)>(block[i]);
        std::memcpy(first + i * sizeof(type), &type, sizeof(type));
      }
    });
  }
}

DType part_of(DType type) {
  if (info_of(type).kind != 'c') return type;
  return type == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
}

template <class T, class Swap>
void swap_each(uint8_t* data, size_t bytes, Swap swap) {
  for (size_t i = 0; i + sizeof(T) <= bytes; i += sizeof(T)) {
    const T value = swap(load<T>(data + i));
    std::memcpy(data + i, &value, sizeof(T));
  }
}

}  // namespace

void swap_byte_order(DType type, uint8_t* data, size_t bytes) {
  const size_t size = size_of(part_of(type));
  if (size == 2) swap_each<uint16_t>(data, bytes, [](uint16_t x) { return __builtin_bswap16(x); });
  if (size == 4) swap_each<uint32_t>(data, bytes, [](uint32_t x) { return __builtin_bswap32(x); });
  if (size == 8) swap_each<uint64_t>(data, bytes, [](uint64_t x) { return __builtin_bswap64(x); });
}

void cast(DType from, const uint8_t* in, size_t count, DType to, uint8_t* out) {
  const char kind = info_of(from).kind;
  const auto as_is = [](auto* /*values*/, size_t /*count*/) {};
  if (from == to) {
    copy_bytes(in, count * size_of(to), out);
  } else if (kind == 'c' && info_of(to).kind == 'c') {
    cast(part_of(from), in, 2 * count, part_of(to), out);
  } else if (kind == 'c' || kind == 'S' || to == DType::kBytes) {
    throw DataError(std::string("cannot cast ") + info_of(from).name + " to " + info_of(to).name);
  } else if (info_of(to).kind == 'c') {
    const size_t half = size_of(to) / 2;
    cast(from, in, count, part_of(to), out);
    for (size_t i = count; i-- > 0;) {
      std::memmove(out + 2 * i * half, out + i * half, half);
      std::memset(out + (2 * i + 1) * half, 0, half);
    }
  } else if (from == DType::kUint64) {
    convert_through<uint64_t>(from, in, count, to, out, as_is);
  } else if (from == DType::kInt64 || (kind != 'f' && !is_float(to))) {  // Integers wrap around.
    convert_through<int64_t>(from, in, count, to, out, as_is);
  } else {
    convert_through<double>(from, in, count, to, out, as_is);
  }
}

void unpack(DType from, const uint8_t* in, size_t count, const Unpacking& how, uint8_t* out) {
  if (!how.scale && !how.offset && how.missing.empty()) {  // A double cannot hold every integer.
    cast(from, in, count, how.dtype, out);
    return;
  }
  convert_through<double>(from, in, count, how.dtype, out, [&](double* values, size_t size) {
    const auto apply = [&](auto step) {
      for (size_t i = 0; i < size; ++i) values[i] = step(values[i]);
    };
    const auto round = [&] {
      if (how.dtype == DType::kFloat32) apply([](double x) { return static_cast<float>(x); });
    };
    for (const double missing : how.missing) {
      apply([missing](double x) { return x == missing ? double{NAN} : x; });
    }
    round();
    if (how.scale) apply([scale = *how.scale](double x) { return x * scale; });
    round();
    if (how.offset) apply([offset = *how.offset](double x) { return x + offset; });
  });
}

}  // namespace turboloader
