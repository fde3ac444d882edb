// These readers give one feature of each Example in a TFRecord file.
#pragma once

#include "formats/records/tfrecord.h"

namespace turboloader {

enum class FeatureForm : uint8_t {
  kSingle,   // The value is one number, or one string of bytes.
  kArray,    // Numbers: (count,), or (steps, count) for a sequence.
  kMessage,  // The checked message itself, for what only Python's lists can hold.
};

struct FeatureRequest {
  std::string name;
  bool is_sequence = false;
  FeatureKind kind = FeatureKind::kNone;
  FeatureForm form = FeatureForm::kArray;
  bool may_be_absent = false;  // An absent feature is then empty.
};

class FeatureReader : public Payloads {
 public:
  FeatureReader(std::shared_ptr<const Records> records, bool check_crc, FeatureRequest request)
      : Payloads(std::move(records), check_crc), request_(std::move(request)) {}

  ArrayView view(uint64_t index, ReadContext& context) const override;

 private:
  Bytes find(const OpenRecord& record) const;
  ArrayView to_value(Bytes message, const Feature* steps, size_t count, ReadContext& context) const;

  FeatureRequest request_;
};

// The arrays in strings of bytes that tf.io.serialize_tensor wrote.
class SerializedTensors : public ColumnReader {
 public:
  explicit SerializedTensors(ColumnReaderPtr reader) : reader_(std::move(reader)) {}

  uint64_t size() const override { return reader_->size(); }
  ArrayView view(uint64_t index, ReadContext& context) const override {
    return parse_tensor(reader_->view(index, context).bytes());
  }
  void read_ahead(uint64_t index, ReadContext& context) const override {
    reader_->read_ahead(index, context);
  }
  void prefetch(uint64_t index, ReadContext& context) const override {
    reader_->prefetch(index, context);
  }

 private:
  ColumnReaderPtr reader_;
};

}  // namespace turboloader
