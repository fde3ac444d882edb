// A record is its length in eight bytes, a checksum of that, the payload, and a checksum of that.
#pragma once

#include "formats/shard.h"

namespace turboloader {

extern const RecordFormat kTfRecord;     // Its summary has the features.
extern const RecordFormat kRawTfRecord;  // Payloads are not looked at.

// What the records that have a feature hold in it. For a sequence, the counts are of each step.
struct FeatureSummary {
  uint64_t records = 0;
  uint64_t kinds = 0;  // Bit k stands for values of FeatureKind k, and bit 4 + k for an empty list.
  uint64_t least = UINT64_MAX;
  uint64_t most = 0;
};

struct ExampleSummary {
  struct Entry {
    std::string name;
    bool is_sequence;
    FeatureSummary summary;
  };

  explicit ExampleSummary(Bytes stored);

  uint64_t unreadable;  // Damaged records, and other payloads.
  std::vector<Entry> features;
};

class Payloads : public Values {
 public:
  Payloads(std::shared_ptr<const Records> records, bool check_crc)
      : records_(std::move(records)), check_crc_(check_crc) {}

  uint64_t size() const override { return records_->size(); }
  ArrayView view(uint64_t index, Reading& reading) const override;
  void scout(uint64_t index, Reading& reading) const override { records_->scout(index, reading); }
  void prefetch(uint64_t index, Reading& reading) const override {
    records_->prefetch(index, reading);
  }

 protected:
  const OpenRecord& open(uint64_t index, bool as_example, Reading& reading) const;

 private:
  std::shared_ptr<const Records> records_;
  bool check_crc_;
};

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
