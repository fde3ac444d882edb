// Finds the records of a WebDataset shard, which of them make a sample, and where its links lead.
#include <filesystem>
#include <unordered_map>

#include "codecs/text.h"
#include "formats/records/webdataset.h"

namespace turboloader {
namespace {

constexpr int kMaxLinksInARow = 40;
constexpr uint64_t kMaxIntegerBytes = 256;

struct LinkedMember : TarMember {
  uint64_t end = 0;
  const LinkedMember* target = nullptr;  // A link's target, or null if the archive lacks it.
  bool is_target = false;
  uint64_t record = 0;
};

bool should_be_integer(Bytes suffix) {
  const Bytes ending = suffix.substr(suffix.rfind('.') + 1);
  return std::count(kIntegerEndings.begin(), kIntegerEndings.end(), ending) > 0;
}

std::vector<LinkedMember> read_entries(ByteSource& source, MemberSummary& summary) {
  std::vector<LinkedMember> entries;
  TarReader reader(source, 0);
  while (std::optional<TarMember> member = reader.next()) {
    if (const std::string suffix = suffix_of(member->name);
        member->is_plain && should_be_integer(suffix)) {
      const bool is_integer =
          member->size <= kMaxIntegerBytes &&
          to_integer(source.fetch(member->offset, static_cast<size_t>(member->size)));
      summary.non_integers[suffix] += is_integer ? 0 : 1;
    }
    entries.push_back({std::move(*member), reader.offset()});
  }
  if (!reader.saw_end_marker()) {
    throw DataError(
        "the file is truncated: a tar ends in blocks of zeros, but this one breaks off in or "
        "after " +
        (entries.empty()
             ? "its start"
             : entries.back().name + " at byte " + std::to_string(entries.back().offset)));
  }
  summary.hole = reader.hole();
  return entries;
}

std::string normal(const std::filesystem::path& name) { return name.lexically_normal().string(); }

// A name means the latest member before the link that has it, or else the last in the archive.
void follow_links(std::vector<LinkedMember>& entries) {
  const auto is_link = [](const LinkedMember& entry) { return !entry.link.empty(); };
  if (std::none_of(entries.begin(), entries.end(), is_link)) return;

  std::unordered_map<std::string, const LinkedMember*> by_name;
  for (const LinkedMember& entry : entries) by_name[normal(entry.name)] = &entry;
  for (LinkedMember& entry : entries) {
    if (is_link(entry)) {
      const std::filesystem::path folder =
          entry.is_symbolic ? std::filesystem::path(entry.name).parent_path() : "";
      const auto found = by_name.find(normal(folder / entry.link));
      entry.target = found == by_name.end() ? nullptr : found->second;
    }
    by_name[normal(entry.name)] = &entry;
  }
  for (LinkedMember& entry : entries) {
    for (int step = 0; step < kMaxLinksInARow && entry.target && is_link(*entry.target); ++step) {
      entry.target = entry.target->target;
    }
    if (entry.target && !entry.target->is_plain) entry.target = nullptr;
    if (entry.target && key_length(entry.name) != Bytes::npos) {
      entries[entry.target - entries.data()].is_target = true;
    }
  }
}

struct Record {
  Bytes key;  // Empty if it belongs to no sample.
  std::string suffixes;
};

std::vector<Record> cut_into_records(std::vector<LinkedMember>& entries,
                                     std::vector<uint64_t>& starts) {
  std::vector<Record> records;
  uint64_t end = 0;
  for (LinkedMember& entry : entries) {
    const size_t length = key_length(entry.name);
    if (length == Bytes::npos && !entry.is_target) continue;
    const Bytes key = length == Bytes::npos ? Bytes() : Bytes(entry.name).substr(0, length);
    if (records.empty() || key.empty() || key != records.back().key) {
      records.push_back({key, {}});
      starts.push_back(entry.first_header);
    }
    if (!key.empty()) records.back().suffixes += suffix_of(entry.name) + "/";
    entry.record = records.size() - 1;
    end = entry.end;
  }
  starts.push_back(end);
  return records;
}

// `held` begins with a slash, and in both lists each suffix ends with one.
bool share_a_suffix(const std::string& held, Bytes list) {
  for (size_t end = 0; (end = list.find('/')) != Bytes::npos; list.remove_prefix(end + 1)) {
    if (held.find("/" + std::string(list.substr(0, end + 1))) != Bytes::npos) return true;
  }
  return false;
}

// A key that comes again with a suffix that it already has begins another sample. So it does in
// archives that were laid end to end.
std::vector<uint32_t> number_samples(const std::vector<Record>& records) {
  struct Sample {
    uint32_t number = 0;
    std::string suffixes;
  };
  std::unordered_map<Bytes, Sample> latest(records.size());
  std::vector<uint32_t> numbers;
  uint32_t count = 0;
  for (const Record& record : records) {
    if (record.key.empty()) {
      numbers.push_back(MemberSummary::kNoSample);
      continue;
    }
    Sample& sample = latest[record.key];
    if (sample.suffixes.empty() || share_a_suffix(sample.suffixes, record.suffixes)) {
      sample = {count++, "/"};
    }
    sample.suffixes += record.suffixes;
    numbers.push_back(sample.number);
  }
  if (count == records.size()) numbers.clear();
  return numbers;
}

void scan(ByteSource& source, std::vector<uint64_t>& starts, Serializer& out) {
  MemberSummary summary;
  std::vector<LinkedMember> entries = read_entries(source, summary);
  follow_links(entries);
  const std::vector<Record> records = cut_into_records(entries, starts);
  summary.sample_of_record = number_samples(records);

  std::unordered_map<Bytes, uint32_t> list_numbers;
  for (const Record& record : records) {
    const auto [at, is_new] = list_numbers.try_emplace(record.suffixes, summary.lists.size());
    if (is_new) summary.lists.push_back(record.suffixes);
    summary.list_of_record.push_back(at->second);
  }
  for (const LinkedMember& entry : entries) {
    if (entry.target && key_length(entry.name) != Bytes::npos) {
      summary.links.push_back(
          {entry.record, entry.offset, entry.target->record, entry.target->offset});
    }
  }
  summary.write(out);
}

}  // namespace

const RecordFormat kWebDataset{"webdataset 5", is_tar, scan, size_t{8} << 10};

void MemberSummary::write(Serializer& out) const {
  out.put(hole.value_or(UINT64_MAX));
  out.put_vector(list_of_record);
  out.put_vector(sample_of_record);
  out.put_vector(links);
  out.put<uint64_t>(non_integers.size());
  for (const auto& [suffix, count] : non_integers) {
    out.put_bytes(suffix);
    out.put(count);
  }
  for (const std::string& list : lists) out.put_bytes(list);
}

MemberSummary::MemberSummary(Bytes stored) {
  Deserializer reader(stored);
  if (const auto offset = reader.get<uint64_t>(); offset != UINT64_MAX) hole = offset;
  list_of_record = reader.get_vector<uint32_t>();
  sample_of_record = reader.get_vector<uint32_t>();
  links = reader.get_vector<MemberLink>();
  for (auto left = reader.get<uint64_t>(); left > 0; --left) {
    const std::string suffix(reader.get_bytes());
    non_integers[suffix] = reader.get<uint64_t>();
  }
  while (!reader.at_end()) lists.emplace_back(reader.get_bytes());
}

}  // namespace turboloader
