#include "codecs/npy.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/strided_copy.h"
#include "codecs/numbers.h"

namespace turboloader {
namespace {

[[noreturn]] void malformed() {
  throw DataError("expected a .npy array, but its header is not one");
}

// What follows a key in the header, which is a Python dict.
Bytes value_of(Bytes header, Bytes key) {
  const size_t start = header.find_first_not_of(": ", header.find(':', header.find(key)));
  if (start == Bytes::npos) malformed();
  return header.substr(start);
}

// From a text such as '<f4'.
DType parse_type(Bytes text) {
  const Bytes name = text.substr(1, text.find(text[0], 1) - 1);
  for (size_t number = 0; number < static_cast<size_t>(DType::kBytes); ++number) {
    const auto type = static_cast<DType>(number);
    const std::string code = info_of(type).kind + std::to_string(size_of(type));
    if (!name.empty() && name.substr(1) == code) return type;
  }
  throw DataError("expected a .npy array of numbers, found the type " +
                  std::string(text[0] == '[' ? "of a record" : name.substr(0, 20)));
}

Shape parse_shape(Bytes text) {
  text = text.substr(0, text.find(')'));
  Shape shape;
  for (size_t at = 0; (at = text.find_first_not_of("(, L", at)) != Bytes::npos;) {
    const auto [end, error] =
        std::from_chars(text.data() + at, text.data() + text.size(), shape.emplace_back());
    if (error != std::errc() || shape.size() > 32 || shape.back() > INT32_MAX) malformed();
    at = end - text.data();
  }
  return shape;
}

}  // namespace

ArrayView decode_npy(Bytes bytes, Scratch& buffer) {
  if (!starts_with(bytes, "\x93NUMPY") || bytes.size() < 12) malformed();
  const size_t width = bytes[6] == 1 ? 2 : 4;
  const Bytes header = bytes.substr(8 + width, read_integer(bytes.substr(8, width), false));
  const Bytes data = bytes.substr(8 + width + header.size());

  const Bytes type = value_of(header, "descr");
  ArraySpec spec{parse_type(type), parse_shape(value_of(header, "shape"))};
  if (spec.bytes() > data.size()) {
    throw DataError("the .npy array is truncated: its shape " + to_string(spec.shape) + " needs " +
                    std::to_string(spec.bytes()) + " bytes, found " + std::to_string(data.size()));
  }
  const bool fortran = starts_with(value_of(header, "fortran_order"), "True");
  const bool swapped = type[1] == '>';
  if (!fortran && !swapped) return {std::move(spec), data_of(data)};

  const size_t item = size_of(spec.dtype);
  const Shape strides = c_strides(spec.shape, item);
  Shape reversed = c_strides({spec.shape.rbegin(), spec.shape.rend()}, item);
  std::reverse(reversed.begin(), reversed.end());
  const auto size = static_cast<size_t>(spec.bytes());
  uint8_t* out = buffer.reserve(size);
  copy_array(spec.shape, item, data_of(data), fortran ? reversed : strides, out, strides);
  if (swapped) swap_byte_order(spec.dtype, out, size);
  return {std::move(spec), out};
}

}  // namespace turboloader
