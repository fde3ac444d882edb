#include "codecs/image/jpeg_markers.h"

#include <algorithm>
#include <optional>

#include "codecs/image/orientation.h"

namespace turboloader::jpeg {
namespace {

using namespace std::string_view_literals;

constexpr uint8_t kFirstRestart = 0xd0;
constexpr uint8_t kStartOfImage = 0xd8;
constexpr uint8_t kEndOfImage = 0xd9;
constexpr uint8_t kStartOfScan = 0xda;
constexpr uint8_t kApp1 = 0xe1;

// Consumes `bytes` through the next marker that is not a restart, and gives its code.
std::optional<uint8_t> next_marker(Bytes& bytes) {
  for (size_t at = bytes.find('\xff'); at != Bytes::npos && at + 1 < bytes.size();
       at = bytes.find('\xff', at + 1)) {
    const uint8_t code = data_of(bytes)[at + 1];
    const bool stuffing = code == 0 || code == 0xff;
    if (stuffing || (code >= kFirstRestart && code < kStartOfImage)) continue;
    bytes.remove_prefix(at + 2);
    return code;
  }
  return std::nullopt;
}

}  // namespace

bool is_clean_scan(Bytes rest) { return next_marker(rest) == kEndOfImage; }

size_t count_further_scans(Bytes rest) {
  size_t count = 0;
  for (auto marker = next_marker(rest); marker && marker != kEndOfImage;
       marker = next_marker(rest)) {
    count += marker == kStartOfScan ? 1 : 0;
    const bool has_length = marker > 1 && marker != kStartOfImage;
    if (has_length)
      rest.remove_prefix(std::min<size_t>(read_integer(rest.substr(0, 2)), rest.size()));
  }
  return count;
}

int orientation(Bytes header) {
  constexpr Bytes kExif = "Exif\0\0"sv;
  constexpr Bytes kXmp = "http://ns.adobe.com/xap/1.0/\0"sv;
  std::optional<int> from_xmp;
  while (const std::optional<uint8_t> marker = next_marker(header)) {
    if (marker == kStartOfImage) continue;
    const size_t length = read_integer(header.substr(0, 2));
    if (length < 2 || length > header.size()) continue;
    const Bytes payload = header.substr(2, length - 2);
    header.remove_prefix(length);
    if (marker != kApp1) continue;
    if (starts_with(payload, kExif)) {
      if (const auto found = exif_orientation(payload.substr(kExif.size()))) return *found;
    } else if (starts_with(payload, kXmp)) {
      from_xmp = xmp_orientation(payload);
    }
  }
  return from_xmp.value_or(1);
}

}  // namespace turboloader::jpeg
