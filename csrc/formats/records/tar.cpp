#include "formats/records/tar.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"

namespace turboloader {
namespace {

constexpr uint64_t kBlock = 512;
constexpr uint64_t kMaxSize = uint64_t{1} << 60;
constexpr uint64_t kMaxExtensionBytes = uint64_t{1} << 24;
constexpr uint64_t kDefaultBlockingFactor = 20;
constexpr uint64_t kMaxBlockingFactor = 4096;
constexpr uint64_t kMaxZeros = uint64_t{64} << 20;

Bytes up_to_nul(Bytes field) { return field.substr(0, field.find('\0')); }

// Takes a number off the front.
std::optional<uint64_t> take_number(Bytes& text, int base) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  text.remove_prefix(end - text.data());
  return error == std::errc() && value < kMaxSize ? std::optional(value) : std::nullopt;
}

// Octal or, for sizes from 8 GiB on, big-endian binary after a marker.
std::optional<uint64_t> numeric_field(Bytes field) {
  if (field.size() == 12 && starts_with(field, {"\x80\0\0\0\0", 5})) {
    return uint64_t{read_integer(field.substr(4, 4))} << 32 | read_integer(field.substr(8));
  }
  field = up_to_nul(field);
  const size_t first = field.find_first_not_of(' ');
  if (first == Bytes::npos) return 0;
  field.remove_prefix(first);
  return take_number(field, 8);
}

// The sum of all bytes, with spaces in its own place. Some old writers took them as signed.
bool checksum_matches(Bytes header) {
  uint32_t sum = 8 * ' ';
  uint32_t high_bytes = 0;
  for (const Bytes part : {header.substr(0, 148), header.substr(156)}) {
    for (const uint8_t byte : part) {
      sum += byte;
      high_bytes += byte >> 7;
    }
  }
  const std::optional<uint64_t> stored = numeric_field(header.substr(148, 8));
  return stored == sum || stored == sum - 256 * high_bytes;
}

std::string name_in(Bytes header) {
  const bool has_prefix = starts_with(header.substr(257), {"ustar\0", 6});
  const std::string prefix(has_prefix ? up_to_nul(header.substr(345, 155)) : "");
  return (prefix.empty() ? "" : prefix + "/").append(up_to_nul(header.substr(0, 100)));
}

// What earlier headers have said of the member to come.
struct Overrides {
  std::optional<std::string> name;
  std::optional<std::string> link;
  std::optional<uint64_t> size;
  bool is_sparse = false;

  // Each record is "<length> <key>=<value>\n", where the length counts all of it.
  void read_pax(Bytes records) {
    while (!records.empty() && records[0] != '\0') {
      Bytes rest = records;
      const uint64_t length = take_number(rest, 10).value_or(0);
      const size_t start = records.size() - rest.size() + 1;
      if (length <= start || length > records.size()) throw DataError("its PAX data is corrupt");
      Bytes record = records.substr(start, static_cast<size_t>(length) - start - 1);
      records.remove_prefix(static_cast<size_t>(length));

      is_sparse |= starts_with(record, "GNU.sparse.");
      if (starts_with(record, "path=") || starts_with(record, "GNU.sparse.name=")) {
        name = record.substr(record.find('=') + 1);
      } else if (starts_with(record, "linkpath=")) {
        link = record.substr(record.find('=') + 1);
      } else if (starts_with(record, "size=")) {
        record.remove_prefix(5);
        size = take_number(record, 10);
        if (!size) throw DataError("its size is absurd");
      }
    }
  }
};

}  // namespace

bool is_tar(Bytes front) {
  front = front.substr(0, kBlock);
  return front.size() == kBlock &&
         (front.find_first_not_of('\0') == Bytes::npos || checksum_matches(front));
}

// An archive ends in two blocks of zeros, and is then padded to a multiple of its blocking factor.
bool TarReader::End::fits(uint64_t blocking_factor) const {
  return zero_blocks >= 2 && zero_blocks - 2 < blocking_factor &&
         archive_blocks % blocking_factor == 0;
}

void TarReader::check_zeros() {
  if (zeros_ == 0) return;
  const End end{offset_ - zeros_, zeros_ / kBlock, (offset_ - archive_start_) / kBlock};
  if (!end.fits(1) && !end.fits(kDefaultBlockingFactor)) unusual_ends_.push_back(end);
  archive_start_ = offset_;
}

// A tar does not record its blocking factor, so the zeros are sound if one factor explains them
// all. But some factor explains almost any loss. So where the file's size suggests the default
// factor, the only others that count are the larger powers of two.
std::optional<uint64_t> TarReader::hole() const {
  if (unusual_ends_.empty()) return std::nullopt;
  const bool has_default_size = offset_ % (kDefaultBlockingFactor * kBlock) == 0;
  for (uint64_t factor = has_default_size ? 32 : 2; factor <= kMaxBlockingFactor;
       factor += has_default_size ? factor : 1) {
    const auto fits = [&](const End& end) { return end.fits(factor); };
    if (std::all_of(unusual_ends_.begin(), unusual_ends_.end(), fits)) return std::nullopt;
  }
  return unusual_ends_.front().offset;
}

std::optional<TarMember> TarReader::next() {
  const auto place = [&] { return "the tar header at byte " + std::to_string(offset_); };
  return at_place(place, [&]() -> std::optional<TarMember> {
    Overrides overrides;
    for (uint64_t first_header = offset_; !source_.fetch(offset_, 1).empty();) {
      const Bytes header = source_.fetch_all(offset_, kBlock);
      if (header.find_first_not_of('\0') == Bytes::npos) {
        zeros_ += kBlock;
        if (zeros_ > kMaxZeros) throw DataError("there has been nothing but zeros for 64 MiB");
        first_header = offset_ += kBlock;
        continue;
      }
      check_zeros();
      zeros_ = 0;
      if (!checksum_matches(header)) throw DataError("its checksum does not match");
      const char type = header[156];
      const std::optional<uint64_t> size = numeric_field(header.substr(124, 12));
      if (!size) throw DataError("its size is absurd");

      if (Bytes("xXgLK").find(type) != Bytes::npos) {
        if (*size > kMaxExtensionBytes) throw DataError("its size is absurd");
        const Bytes extension = source_.fetch_all(offset_ + kBlock, static_cast<size_t>(*size));
        if (type == 'L') overrides.name = up_to_nul(extension);
        if (type == 'K') overrides.link = up_to_nul(extension);
        if (type == 'x' || type == 'X') overrides.read_pax(extension);
        offset_ += kBlock + round_up(*size, kBlock);
        continue;
      }

      const bool is_regular = type == '0' || type == '\0' || type == '7';
      const bool has_data = type < '1' || type > '6';
      const bool is_link = type == '1' || type == '2';
      TarMember member{overrides.name ? std::move(*overrides.name) : name_in(header),
                       first_header,
                       offset_ + kBlock,
                       has_data ? overrides.size.value_or(*size) : 0,
                       is_regular && !overrides.is_sparse,
                       {},
                       type == '2'};
      if (is_link)
        member.link = overrides.link ? *overrides.link : up_to_nul(header.substr(157, 100));
      offset_ = member.offset + round_up(member.size, kBlock);
      if (is_regular || is_link || type == 'S') return member;
      overrides = {};
      first_header = offset_;
    }
    if (zeros_ > kBlock) check_zeros();  // Some old writers end in a single block.
    return std::nullopt;
  });
}

}  // namespace turboloader
