#include "codecs/example.h"

#include <algorithm>
#include <optional>

#include "base/error.h"

namespace turboloader {
namespace {

[[noreturn]] void malformed() {
  throw DataError("it is neither an Example nor a SequenceExample; raw=True gives it as bytes");
}

uint64_t take_varint(Bytes& rest) {
  uint64_t value = 0;
  for (size_t i = 0; i < std::min<size_t>(rest.size(), 10); ++i) {
    const uint8_t byte = data_of(rest)[i];
    value |= uint64_t{byte & 127U} << 7 * i;
    if (byte < 128) {
      rest.remove_prefix(i + 1);
      return value;
    }
  }
  malformed();
}

enum Wire : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

struct WireField {
  uint64_t number;
  uint8_t wire;
  Bytes payload;  // This is the field as stored, without its length.
};

WireField take_any_field(Bytes& rest) {
  const uint64_t tag = take_varint(rest);
  const auto wire = static_cast<uint8_t>(tag & 7);
  uint64_t size = wire == kFixed32 ? 4 : 8;
  if (wire == kDelimited) {
    size = take_varint(rest);
  } else if (wire == kVarint) {
    Bytes after = rest;
    take_varint(after);
    size = rest.size() - after.size();
  } else if (wire != kFixed32 && wire != kFixed64) {
    malformed();
  }
  if (size > rest.size()) malformed();
  const Bytes payload = rest.substr(0, static_cast<size_t>(size));
  rest.remove_prefix(payload.size());
  return {tag >> 3, wire, payload};
}

// Nearly all fields are messages whose tag takes one byte, and whose length takes one or two.
inline WireField take_field(Bytes& rest) {
  const uint8_t* front = data_of(rest);
  if (rest.size() < 3 || (front[0] & 0x87) != kDelimited || (front[1] & front[2]) > 127) {
    return take_any_field(rest);
  }
  const size_t header = front[1] < 128 ? 2 : 3;
  const size_t size = header == 2 ? front[1] : (front[1] & 127) | front[2] << 7;
  if (size > rest.size() - header) malformed();
  const Bytes payload(rest.data() + header, size);
  rest.remove_prefix(header + size);
  return {uint64_t{front[0]} >> 3, kDelimited, payload};
}

// Goes through a message that has only nested messages, numbered up to `last`. Anything else is
// refused, not skipped: it is all that tells an Example from some other protobuf.
template <class Visit>
void for_each_message(Bytes rest, uint64_t last, const Visit& visit) {
  while (!rest.empty()) {
    const WireField field = take_field(rest);
    if (field.wire != kDelimited || field.number == 0 || field.number > last) malformed();
    visit(field.number, field.payload);
  }
}

// A packed run of numbers has the same bytes as single ones laid end to end, so `visit` need not
// know which it gets.
template <class Visit>
void for_each_run(Bytes lists, FeatureKind kind, const Visit& visit) {
  const uint8_t single = kind == FeatureKind::kFloat   ? kFixed32
                         : kind == FeatureKind::kInt64 ? kVarint
                                                       : kDelimited;
  for_each_message(lists, 3, [&](uint64_t /*number*/, Bytes list) {
    while (!list.empty()) {
      const WireField field = take_field(list);
      if (field.number != 1 || (field.wire != kDelimited && field.wire != single)) malformed();
      visit(field.payload);
    }
  });
}

// By TensorFlow's number for it.
std::optional<DType> tensor_type(uint64_t number) {
  constexpr std::array<std::pair<uint64_t, DType>, 15> kTypes{{{1, DType::kFloat32},
                                                               {2, DType::kFloat64},
                                                               {3, DType::kInt32},
                                                               {4, DType::kUint8},
                                                               {5, DType::kInt16},
                                                               {6, DType::kInt8},
                                                               {8, DType::kComplex64},
                                                               {9, DType::kInt64},
                                                               {10, DType::kBool},
                                                               {14, DType::kBfloat16},
                                                               {17, DType::kUint16},
                                                               {18, DType::kComplex128},
                                                               {19, DType::kFloat16},
                                                               {22, DType::kUint32},
                                                               {23, DType::kUint64}}};
  for (const auto& [own, type] : kTypes) {
    if (own == number) return type;
  }
  return std::nullopt;
}

// A field whose value is zero or empty is left out.
Bytes take_if_next(Bytes& rest, uint64_t number, Wire wire) {
  const bool is_next = !rest.empty() && data_of(rest)[0] == (number << 3 | wire);
  return is_next ? take_any_field(rest).payload : Bytes();
}

uint64_t take_number(Bytes& rest, uint64_t number) {
  Bytes stored = take_if_next(rest, number, kVarint);
  return stored.empty() ? 0 : take_varint(stored);
}

}  // namespace

ArrayView parse_tensor(Bytes message) try {
  const std::optional<DType> type = tensor_type(take_number(message, 1));
  if (!type || !starts_with(message, "\x12")) malformed();
  ArraySpec spec{*type, {}};
  for_each_message(take_any_field(message).payload, 2, [&](uint64_t /*number*/, Bytes axis) {
    spec.shape.push_back(take_number(axis, 1));
    if (!axis.empty() || spec.shape.back() > INT32_MAX || spec.shape.size() > 32) malformed();
  });
  const Bytes content = take_if_next(message, 4, kDelimited);
  if (!message.empty() || content.size() != spec.bytes()) malformed();
  return {std::move(spec), data_of(content)};
} catch (const DataError&) {
  throw DataError("expected a serialized tensor of numbers, as in the first records");
}

void split_example(Bytes record, std::vector<NamedFeature>& features) {
  features.clear();
  for_each_message(record, 2, [&](uint64_t section, Bytes entries) {
    for_each_message(entries, 1, [&](uint64_t /*number*/, Bytes entry) {
      NamedFeature feature{{}, {}, section == 2};
      for_each_message(entry, 2, [&](uint64_t number, Bytes payload) {
        (number == 1 ? feature.name : feature.message) = payload;
      });
      features.push_back(feature);
    });
  });
}

Feature::Feature(Bytes message) {
  // Lists of one kind add up, and another kind replaces them.
  for (Bytes rest = message; !rest.empty();) {
    const Bytes from_here = rest;
    const uint64_t number = take_field(rest).number;
    if (number == 0 || number > 3) malformed();
    if (static_cast<FeatureKind>(number) != kind_) lists_ = from_here;
    kind_ = static_cast<FeatureKind>(number);
  }
  for_each_run(lists_, kind_, [&](Bytes run) {
    if (kind_ == FeatureKind::kBytes) {
      ++count_;
    } else if (kind_ == FeatureKind::kFloat) {
      if (run.size() % 4 != 0) malformed();
      count_ += run.size() / 4;
    } else {
      for (; !run.empty(); ++count_) take_varint(run);
    }
  });
}

void Feature::copy_numbers(uint8_t* out) const {
  for_each_run(lists_, kind_, [&](Bytes run) {
    if (kind_ == FeatureKind::kFloat) {
      copy_bytes(run.data(), run.size(), out);
      out += run.size();
    }
    for (; kind_ == FeatureKind::kInt64 && !run.empty(); out += sizeof(uint64_t)) {
      const uint64_t value = take_varint(run);
      std::memcpy(out, &value, sizeof(value));
    }
  });
}

std::vector<Bytes> Feature::strings() const {
  std::vector<Bytes> values;
  for_each_run(lists_, kind_, [&](Bytes value) { values.push_back(value); });
  return values;
}

std::vector<Feature> split_sequence(Bytes message) {
  std::vector<Feature> steps;
  for_each_message(message, 1, [&](uint64_t /*number*/, Bytes step) { steps.emplace_back(step); });
  return steps;
}

}  // namespace turboloader
