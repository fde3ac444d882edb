#include "cache/disk_cache.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/random.h"
#include "io/file.h"
#include "kernels/crc32c.h"

namespace turboloader {
namespace {

// A record is this header followed by the entry.
struct BlockHeader {
  uint32_t checksum;  // It covers all that follows.
  uint32_t entry_bytes;
  Fingerprint subject;
};

uint64_t key_of(const Fingerprint& subject) { return Key{subject.hash}.with(subject.length).value; }

uint32_t checksum_of(Bytes record) { return crc32c(record.substr(sizeof(uint32_t))); }

// Something other than a file may have been put there, and must not make us wait.
Descriptor open_file(const std::string& path, int flags) {
  return Descriptor(::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK));
}

bool write_whole(const Descriptor& file, const void* data, size_t count) {
  return ::write(file.number(), data, count) == static_cast<ssize_t>(count);
}

}  // namespace

size_t DiskCache::longest(const Fingerprint& subject) const {
  constexpr uint64_t kLongestCopy = uint64_t{1} << 30;
  const auto length = static_cast<size_t>(std::min(subject.length, kLongestCopy));
  return content_ == Content::kCopies ? length : longest_entry(length);
}

bool DiskCache::holds(const Fingerprint& subject) {
  return index_->find(key_of(subject), began_).has_value();
}

std::optional<std::string> DiskCache::find(const Fingerprint& subject) {
  const auto place = index_->find(key_of(subject), began_);
  if (!place) return std::nullopt;
  std::string record(sizeof(BlockHeader) + longest(subject), '\0');
  const ssize_t count = ::pread(open_file(index_->entries_path(place->segment), O_RDONLY).number(),
                                record.data(), record.size(), place->offset);
  const auto header = load<BlockHeader>(data_of(record));
  if (count < static_cast<int64_t>(sizeof header) + header.entry_bytes) return std::nullopt;
  record.resize(sizeof header + header.entry_bytes);
  if (header.subject.hash != subject.hash || header.subject.length != subject.length ||
      header.checksum != checksum_of(record)) {
    return std::nullopt;
  }
  record.erase(0, sizeof header);
  return record;
}

uint64_t DiskCache::segment_bytes() const { return std::min(max_bytes_ / 16, uint64_t{1} << 30); }

DiskCache::Outcome DiskCache::append(uint64_t segment, uint64_t key, Bytes record) const {
  const Descriptor entries = open_file(index_->entries_path(segment), O_WRONLY | O_APPEND);
  const Descriptor keys = open_file(index_->keys_path(segment), O_WRONLY | O_APPEND);
  const off_t entries_bytes = ::lseek(entries.number(), 0, SEEK_END);
  const off_t keys_bytes = ::lseek(keys.number(), 0, SEEK_END);
  const uint64_t after = entries_bytes + keys_bytes + record.size() + sizeof(KeyRow);
  if (entries_bytes < 0 || keys_bytes < 0 || (after > segment_bytes() && entries_bytes > 0)) {
    return Outcome::kNeedsSegment;
  }
  if (!write_whole(entries, record.data(), record.size())) return Outcome::kFailed;
  index_->mark_used(segment);
  const auto end = static_cast<uint32_t>(::lseek(entries.number(), 0, SEEK_CUR));
  const KeyRow row = KeyRow::of(key, end - static_cast<uint32_t>(record.size()));
  return write_whole(keys, &row, sizeof row) ? Outcome::kDone : Outcome::kFailed;
}

void DiskCache::keep(const Fingerprint& subject, Bytes entry) {
  if (!has_room_ || entry.size() > longest(subject)) return;
  BlockHeader header{0, static_cast<uint32_t>(entry.size()), subject};
  std::string record(reinterpret_cast<const char*>(&header), sizeof header);
  header.checksum = checksum_of(record.append(entry));
  std::memcpy(record.data(), &header, sizeof header);

  const uint64_t capacity = std::max<uint64_t>(segment_bytes(), record.size() + sizeof(KeyRow));
  std::optional<uint64_t> segment = index_->newest_segment();
  // Others may fill a new segment before our turn comes, but hardly time and again.
  for (int attempt = 0; attempt < 8; ++attempt) {
    const Outcome outcome =
        segment ? append(*segment, key_of(subject), record) : Outcome::kNeedsSegment;
    if (outcome == Outcome::kDone) {
      ++kept_;
      return;
    }
    if (outcome == Outcome::kFailed) break;
    segment = index_->next_segment(segment, capacity, max_bytes_, since_);
    if (!segment) break;
  }
  has_room_ = false;
}

}  // namespace turboloader
