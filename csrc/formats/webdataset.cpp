#include "formats/webdataset.h"

#include <map>

#include "codecs/npy.h"
#include "codecs/text.h"

namespace turboloader {
namespace {

// Where the key ends, or npos for a file that belongs to no sample: one with no suffix, a hidden
// one such as macOS adds, or metadata in a top folder named like __this__.
size_t find_dot(Bytes name) {
  const Bytes top = name.substr(0, name.find('/'));
  if (top.size() >= 4 && starts_with(top, "__") && top.substr(top.size() - 2) == "__") {
    return Bytes::npos;
  }
  const size_t base = name.rfind('/') + 1;
  const size_t dot = name.find('.', base);
  return dot == base || dot + 1 == name.size() ? Bytes::npos : dot;
}

Bytes key_of(const TarMember& member) {
  return Bytes(member.name).substr(0, find_dot(member.name));
}

std::string suffix_of(const TarMember& member) {
  std::string suffix = member.name.substr(find_dot(member.name) + 1);
  for (char& c : suffix) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return suffix;
}

void scan(ByteSource& source, std::vector<uint64_t>& starts, Writer& summary) {
  std::map<std::string, uint32_t> numbers;
  std::vector<Bytes> lists;
  std::vector<uint32_t> list_of_sample;
  std::string key;
  std::string list;
  const auto end_sample = [&] {
    if (list.empty()) return;
    const auto [at, is_new] = numbers.try_emplace(std::exchange(list, {}), lists.size());
    if (is_new) lists.emplace_back(at->first);
    list_of_sample.push_back(at->second);
  };

  TarReader reader(source, 0);
  std::string last = "its start";
  uint64_t end = 0;
  while (const std::optional<TarMember> member = reader.next()) {
    last = member->name + " at byte " + std::to_string(member->offset);
    if (find_dot(member->name) == Bytes::npos) continue;
    if (list.empty() || key_of(*member) != key) {
      end_sample();
      key = key_of(*member);
      starts.push_back(member->first_header);
    }
    list += suffix_of(*member) + "/";
    end = reader.offset();
  }
  if (!reader.saw_end_marker()) {
    throw DataError(
        "the file is truncated: a tar ends in blocks of zeros, but this one breaks off "
        "in or after " +
        last);
  }
  end_sample();
  starts.push_back(end);
  summary.put(reader.hole().value_or(UINT64_MAX));
  summary.put_vector(list_of_sample);
  for (const Bytes each : lists) summary.put_bytes(each);
}

ArrayView decode(const TarMember& member, const MemberRequest& request, Reading& reading) {
  if (!member.is_plain) {
    throw DataError(
        "it is a link or a sparse file; pack it with tar --dereference "
        "--hard-dereference, and without --sparse");
  }
  const size_t size = checked_size("member", member.size, reading.max_stored_bytes());
  Bytes bytes = reading.record_bytes.fetch_all(member.offset, size);
  if (request.gzipped) {
    inflate_all(bytes, reading.max_bytes, reading.inflated);
    bytes = reading.inflated;
  }
  if (request.form == MemberForm::kText) check_utf8(bytes);
  if (request.form == MemberForm::kJson) check_json(bytes);
  if (request.form == MemberForm::kNpy) return decode_npy(bytes, reading.value);
  if (request.form != MemberForm::kInteger) return ArrayView::of(bytes);
  const int64_t value = parse_integer(bytes);
  uint8_t* out = reading.value.reserve(sizeof(value));
  std::memcpy(out, &value, sizeof(value));
  return {{DType::kInt64, {}}, out};
}

}  // namespace

const RecordFormat kWebDataset{"webdataset 4", is_tar, scan, size_t{8} << 10};

MemberSummary::MemberSummary(Bytes stored) {
  Reader reader(stored);
  if (const auto offset = reader.get<uint64_t>(); offset != UINT64_MAX) hole = offset;
  list_of_sample = reader.get_vector<uint32_t>();
  while (!reader.at_end()) lists.emplace_back(reader.get_bytes());
}

ArrayView MemberValues::view(uint64_t index, Reading& reading) const {
  std::vector<TarMember>& members = reading.record.members;
  records().open(index, reading, [&](Records::Span span) {
    members.clear();
    for (TarReader reader(reading.record_bytes, span.begin); auto member = reader.next();) {
      if (find_dot(member->name) != Bytes::npos) members.push_back(std::move(*member));
    }
    if (members.empty()) throw DataError("the file has changed since it was indexed");
  });
  if (choices_.empty()) return ArrayView::of(key_of(members[0]));

  for (const MemberRequest& request : choices_) {
    const auto matches = [&](const TarMember& each) { return suffix_of(each) == request.suffix; };
    const auto found = std::find_if(members.begin(), members.end(), matches);
    if (found == members.end()) continue;
    return at_place([&] { return "the member " + found->name; },
                    [&] {
                      if (std::any_of(found + 1, members.end(), matches))
                        throw DataError("it is there twice");
                      return decode(*found, request, reading);
                    });
  }
  std::string names;
  for (const TarMember& member : members) names += (names.empty() ? "" : ", ") + member.name;
  throw DataError("the member is missing: the sample has only " + names +
                  "; missing=\"drop\" leaves such samples out");
}

}  // namespace turboloader
