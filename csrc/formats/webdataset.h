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

class MemberValues : public RecordValues {
 public:
  // The first of `choices` that a sample has. With none, the sample's key.
  MemberValues(std::shared_ptr<const Records> records, std::vector<MemberRequest> choices)
      : RecordValues(std::move(records)), choices_(std::move(choices)) {}

  ArrayView view(uint64_t index, Reading& reading) const override;

 private:
  std::vector<MemberRequest> choices_;
};

}  // namespace turboloader
