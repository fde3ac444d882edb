// TensorFlow's Example and SequenceExample, straight from protobuf's wire format.
//
//   Example, SequenceExample   1: features    2: feature lists (in a SequenceExample)
//   either of those            1: entry, repeated
//   entry                      1: name        2: Feature, or a list of them (1: Feature, repeated)
//   Feature                    1: bytes       2: floats    3: integers (each 1: value, repeated)
//   TensorProto                1: type        2: shape (2: axis (1: extent), repeated)    4:
//   content
//
// Everything here throws DataError for a malformed message.
#pragma once

#include <vector>

#include "base/array.h"

namespace turboloader {

enum class FeatureKind : uint8_t { kNone, kBytes, kFloat, kInt64 };

struct NamedFeature {
  Bytes name;
  Bytes message;  // This is a Feature, or a list of them.
  bool is_sequence;
};

// Lists the features in the record's order. If two have the same name, the later one counts.
void split_example(Bytes record, std::vector<NamedFeature>& features);

class Feature {
 public:
  explicit Feature(Bytes message);

  FeatureKind kind() const { return kind_; }
  size_t count() const { return count_; }

  // count() values of float32 or int64.
  void copy_numbers(uint8_t* out) const;
  // Of floats, it gives the runs in which they are stored.
  std::vector<Bytes> strings() const;

 private:
  Bytes lists_;
  FeatureKind kind_ = FeatureKind::kNone;
  size_t count_ = 0;
};

// The steps of a sequence.
std::vector<Feature> split_sequence(Bytes message);

// The array in a TensorProto, as tf.io.serialize_tensor writes one of numbers.
ArrayView parse_tensor(Bytes message);

}  // namespace turboloader
