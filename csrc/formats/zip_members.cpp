#include "formats/zip_members.h"

#include "codecs/bytes/zip.h"

namespace turboloader {

ArrayView ZipMemberReader::view(uint64_t index, ReadContext& context) const {
  const ZipMember& member = members_.at(index);
  const size_t entry_bytes = checked_size("file", member.entry_bytes, context.max_stored_bytes());
  const size_t bytes = checked_size("file", member.bytes, context.max_stored_bytes());
  const Bytes entry = context.fetch(context.files.get(file_), member.offset, entry_bytes);
  const Bytes content = unzip(entry, {member.stored_bytes, static_cast<uint32_t>(member.crc)},
                              {context.chunk.reserve(bytes), bytes});
  context.charge(kDecode);
  return ArrayView::of(content);
}

void ZipMemberReader::read_ahead(uint64_t index, ReadContext& context) const {
  const ZipMember& member = members_.at(index);
  if (member.entry_bytes > context.max_stored_bytes()) return;
  context.files.want(context.files.get(file_), member.offset, member.entry_bytes);
}

}  // namespace turboloader
