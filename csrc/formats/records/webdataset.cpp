#include "formats/records/webdataset.h"

#include "codecs/npy.h"
#include "codecs/text.h"

namespace turboloader {
namespace {

ArrayView decode(const TarMember& member, const MemberRequest& request, ReadContext& context) {
  const size_t size = checked_size("member", member.size, context.max_stored_bytes());
  Bytes bytes = context.record_bytes.fetch_all(member.offset, size);
  if (request.gzipped) {
    inflate_all(bytes, context.max_bytes, context.inflated);
    bytes = context.inflated;
  }
  if (request.form == MemberForm::kText) check_utf8(bytes);
  if (request.form == MemberForm::kJson) check_json(bytes);
  if (request.form == MemberForm::kNpy) return decode_npy(bytes, context.value);
  if (request.form != MemberForm::kInteger) return ArrayView::of(bytes);
  const std::optional<int64_t> value = to_integer(bytes);
  if (!value)
    throw DataError("expected an integer, found '" + std::string(bytes.substr(0, 40)) + "'");
  uint8_t* out = context.value.reserve(sizeof(*value));
  std::memcpy(out, &*value, sizeof(*value));
  return {{DType::kInt64, {}}, out};
}

}  // namespace

// A file belongs to no sample if it has no suffix, is hidden as those that macOS adds are, or is
// metadata in a top folder named like __this__.
size_t key_length(Bytes name) {
  const Bytes top = name.substr(0, name.find('/'));
  if (top.size() >= 4 && starts_with(top, "__") && top.substr(top.size() - 2) == "__") {
    return Bytes::npos;
  }
  const size_t base = name.rfind('/') + 1;
  const size_t dot = name.find('.', base);
  return dot == base || dot + 1 == name.size() ? Bytes::npos : dot;
}

std::string suffix_of(Bytes name) {
  const size_t dot = key_length(name);
  std::string suffix(dot == Bytes::npos ? Bytes() : name.substr(dot + 1));
  for (char& c : suffix) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return suffix;
}

const std::vector<TarMember>& MemberReader::open(uint64_t record, ReadContext& context) const {
  std::vector<TarMember>& members = context.record.members;
  records().open(record, context, [&](Records::ByteRange span) {
    members.clear();
    for (TarReader reader(context.record_bytes, span.begin); auto member = reader.next();) {
      // Files of no sample may follow a record's members. One comes first only as a link's target.
      if (members.empty() || key_length(member->name) != Bytes::npos) {
        members.push_back(std::move(*member));
      }
    }
    if (members.empty()) throw DataError("the file has changed since it was indexed");
  });
  return members;
}

// Following a link opens another record, and so ends the life of `member`.
const TarMember& MemberReader::target_of(const TarMember& member, uint64_t record,
                                         ReadContext& context) const {
  if (member.link.empty()) throw DataError("it is a sparse file; pack it without --sparse");
  const auto link = std::partition_point(links_.begin(), links_.end(), [&](const MemberLink& each) {
    return std::tie(each.record, each.offset) < std::tie(record, member.offset);
  });
  if (link == links_.end() || link->record != record || link->offset != member.offset) {
    throw DataError("it is a link to " + member.link +
                    ", which is no file in this archive; pack it with tar --dereference");
  }
  if (link->target_record < size()) {
    for (const TarMember& target : open(link->target_record, context)) {
      if (target.offset == link->target_offset) return target;
    }
  }
  throw DataError("the file has changed since it was indexed");
}

ArrayView MemberReader::view(uint64_t index, ReadContext& context) const {
  const std::vector<TarMember>& members = open(index, context);
  const Bytes first = members[0].name;
  if (choices_.empty()) return ArrayView::of(first.substr(0, key_length(first)));

  for (const MemberRequest& request : choices_) {
    const auto matches = [&](const TarMember& each) {
      return suffix_of(each.name) == request.suffix;
    };
    const auto found = std::find_if(members.begin(), members.end(), matches);
    if (found == members.end()) continue;
    return at_place([name = found->name] { return "the member " + name; },
                    [&] {
                      if (std::any_of(found + 1, members.end(), matches))
                        throw DataError("it is there twice");
                      const TarMember& content =
                          found->is_plain ? *found : target_of(*found, index, context);
                      return decode(content, request, context);
                    });
  }
  std::string names;
  for (const TarMember& member : members) names += (names.empty() ? "" : ", ") + member.name;
  throw DataError("the member is missing: the sample has only " + names +
                  "; missing=\"drop\" leaves such samples out");
}

}  // namespace turboloader
