// A record may hold a whole episode. These find each step's values in it once, so that a sample
// then reads only those.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "formats/records/tfrecord.h"

namespace turboloader {

// A FeatureScan says where one feature's values are, in some records.
struct FeatureScan {
  // For each record, this has the number of its values, of its entries, and of a sequence's steps.
  std::vector<int64_t> counts;
  // Integers are listed themselves. Each string, and each run of floats, is two entries: its
  // offset in the record and its size.
  std::vector<int64_t> entries;
};

class FeatureScanner : public Payloads {
 public:
  using Payloads::Payloads;
  using Name = std::pair<std::string, bool>;  // The flag says that it is a sequence.

  // Throws DataError for a bad record, since even the number of its steps is then unknown.
  std::vector<FeatureScan> scan(uint64_t first, uint64_t count, const std::vector<Name>& names,
                                ReadContext& context) const;
};

// Each sample of a RecordRanges is some bytes of a record.
class RecordRanges : public ColumnReader {
 public:
  struct Range {
    uint64_t record;
    uint64_t offset;
    uint64_t size;
  };

  RecordRanges(std::shared_ptr<const Records> records, std::vector<Range> ranges)
      : records_(std::move(records)), ranges_(std::move(ranges)) {}

  uint64_t size() const override { return ranges_.size(); }
  ArrayView view(uint64_t index, ReadContext& context) const override;
  void read_ahead(uint64_t index, ReadContext& context) const override;

 private:
  std::shared_ptr<const Records> records_;
  std::vector<Range> ranges_;
};

}  // namespace turboloader
