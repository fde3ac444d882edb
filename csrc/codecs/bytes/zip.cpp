#include "codecs/bytes/zip.h"

namespace turboloader {
namespace {

constexpr size_t kHeaderBytes = 30;
constexpr uint32_t kStored = 0;
constexpr uint32_t kDeflated = 8;

uint32_t field_of(Bytes entry, size_t offset, size_t bytes) {
  return read_integer(entry.substr(offset, bytes), false);
}

// Returns what follows the header with its name and its extra fields.
Bytes data_in(Bytes entry) {
  if (entry.size() >= kHeaderBytes && starts_with(entry, "PK\3\4")) {
    const size_t start = kHeaderBytes + field_of(entry, 26, 2) + field_of(entry, 28, 2);
    if (start <= entry.size()) return entry.substr(start);
  }
  corrupt("zip", "the member's header is damaged");
}

// This is for an entry whose header has the CRC, and which ends with the member.
Bytes decode_entry(Bytes entry, MutableBytes buffer, size_t /*item_bytes*/) {
  const size_t stored_bytes = data_in(entry).size();
  return unzip(entry, {stored_bytes, field_of(entry, 14, 4)}, buffer);
}

}  // namespace

Bytes unzip(Bytes entry, const ZipSums& sums, MutableBytes buffer) {
  Bytes data = data_in(entry);
  const uint32_t method = field_of(entry, 8, 2);
  if (sums.stored_bytes > data.size() || (method != kStored && method != kDeflated)) {
    corrupt("zip", "the member's header is damaged");
  }
  data = data.substr(0, static_cast<size_t>(sums.stored_bytes));
  if (method == kDeflated) data = kDeflateCodec.decode(data, buffer, 1);
  if (crc32_of(data) != sums.crc) corrupt("zip", "the member fails its checksum");
  return data;
}

extern const ByteCodec kZipCodec{"zip", decode_entry, nullptr};

}  // namespace turboloader
