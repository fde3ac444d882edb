// A record is its length in eight bytes, a checksum of that, the payload, and a checksum of that.
#pragma once

#include "formats/records/shard.h"

namespace turboloader {

extern const RecordFormat kTfRecord;     // Its summary has the features.
extern const RecordFormat kRawTfRecord;  // Payloads are not looked at.

// A FeatureSummary describes what the records that have a feature hold in it. For a sequence, the
// counts are of each step.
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

class Payloads : public RecordReader {
 public:
  Payloads(std::shared_ptr<const Records> records, bool check_crc)
      : RecordReader(std::move(records)), check_crc_(check_crc) {}

  ArrayView view(uint64_t index, ReadContext& context) const override;

 protected:
  const OpenRecord& open(uint64_t index, bool as_example, ReadContext& context) const;

 private:
  bool check_crc_;
};

}  // namespace turboloader
