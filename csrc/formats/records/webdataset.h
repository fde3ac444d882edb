// A sample is the tar members whose names agree up to the first dot of the base name.
//
// A record is a run of such members, or a file of no sample that some link leads to. In a sorted
// archive each sample is one record. Otherwise each field is read from the record that has it.
#pragma once

#include <map>

#include "formats/records/shard.h"

namespace turboloader {

extern const RecordFormat kWebDataset;

// Both of these give npos or nothing for a file that belongs to no sample.
size_t key_length(Bytes name);
std::string suffix_of(Bytes name);

// The endings of the suffixes whose members usually hold an integer.
inline constexpr std::array<Bytes, 7> kIntegerEndings{"cls",   "cls2", "class", "count",
                                                      "index", "inx",  "id"};

// A MemberLink joins a member that is a link to the member that holds its content. Offsets are
// those of TarMember.
struct MemberLink {
  uint64_t record;
  uint64_t offset;
  uint64_t target_record;
  uint64_t target_offset;
};

// A MemberSummary says which members the records have. Most have the same, so each list of suffixes
// is held once.
struct MemberSummary {
  static constexpr uint32_t kNoSample = UINT32_MAX;

  MemberSummary() = default;
  explicit MemberSummary(Bytes stored);
  void write(Serializer& out) const;

  std::optional<uint64_t> hole;  // See TarReader.
  std::vector<uint32_t> list_of_record;
  std::vector<uint32_t> sample_of_record;  // It is empty if each record is one sample.
  std::vector<MemberLink> links;           // They are in the order of the archive.
  std::vector<std::string> lists;          // Each suffix is ended by a slash.
  // For each suffix with an integer's ending, this counts the members that hold no integer.
  std::map<std::string, uint64_t> non_integers;
};

enum class MemberForm : uint8_t { kBytes, kText, kJson, kInteger, kNpy };

struct MemberRequest {
  std::string suffix;  // It is in lower case.
  MemberForm form = MemberForm::kBytes;
  bool gzipped = false;
};

class MemberReader : public RecordReader {
 public:
  // The first of `choices` that a record has. With none, its key. `links` count all the records.
  MemberReader(std::shared_ptr<const Records> records, std::vector<MemberRequest> choices,
               std::vector<MemberLink> links = {})
      : RecordReader(std::move(records)), choices_(std::move(choices)), links_(std::move(links)) {}

  ArrayView view(uint64_t index, ReadContext& context) const override;

 private:
  const std::vector<TarMember>& open(uint64_t record, ReadContext& context) const;
  const TarMember& target_of(const TarMember& member, uint64_t record, ReadContext& context) const;

  std::vector<MemberRequest> choices_;
  std::vector<MemberLink> links_;
};

}  // namespace turboloader
