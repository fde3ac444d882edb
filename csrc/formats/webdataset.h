// A sample is a run of tar members whose names agree up to the first dot of the base name.
#pragma once

#include "formats/shard.h"

namespace turboloader {

extern const RecordFormat kWebDataset;

// Which members the samples have. Most have the same, so each list of suffixes is held once.
struct MemberSummary {
  explicit MemberSummary(Bytes stored);

  std::optional<uint64_t> hole;  // See TarReader.
  std::vector<uint32_t> list_of_sample;
  std::vector<std::string> lists;  // Each suffix is ended by a slash.
};

enum class MemberForm : uint8_t { kBytes, kText, kJson, kInteger, kNpy };

struct MemberRequest {
  std::string suffix;  // In lower case.
  MemberForm form = MemberForm::kBytes;
  bool gzipped = false;
};

class MemberValues : public Values {
 public:
  // The first of `choices` that a sample has. With none, the sample's key.
  MemberValues(std::shared_ptr<const Records> records, std::vector<MemberRequest> choices)
      : records_(std::move(records)), choices_(std::move(choices)) {}

  uint64_t size() const override { return records_->size(); }
  ArrayView view(uint64_t index, Reading& reading) const override;
  void scout(uint64_t index, Reading& reading) const override { records_->scout(index, reading); }
  void prefetch(uint64_t index, Reading& reading) const override {
    records_->prefetch(index, reading);
  }

 private:
  std::shared_ptr<const Records> records_;
  std::vector<MemberRequest> choices_;
};

}  // namespace turboloader
