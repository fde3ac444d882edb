// One feature of each Example in a TFRecord file.
#pragma once

#include "formats/tfrecord.h"

namespace turboloader {

enum class FeatureForm : uint8_t {
  kSingle,   // One number, or one string of bytes.
  kArray,    // Numbers: (count,), or (steps, count) for a sequence.
  kMessage,  // The checked message itself, for what only Python's lists can hold.
};

struct FeatureRequest {
  std::string name;
  bool is_sequence = false;
  FeatureKind kind = FeatureKind::kNone;
  FeatureForm form = FeatureForm::kArray;
  bool may_be_absent = false;  // It is then empty.
};

class FeatureValues : public Payloads {
 public:
  FeatureValues(std::shared_ptr<const Records> records, bool check_crc, FeatureRequest request)
      : Payloads(std::move(records), check_crc), request_(std::move(request)) {}

  ArrayView view(uint64_t index, Reading& reading) const override;

 private:
  Bytes find(const OpenRecord& record) const;
  ArrayView to_value(Bytes message, const Feature* steps, size_t count, Reading& reading) const;

  FeatureRequest request_;
};

}  // namespace turboloader
