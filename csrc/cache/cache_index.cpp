#include "cache/cache_index.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <tuple>
#include <utility>

#include "base/bytes.h"
#include "base/platform.h"
#include "base/random.h"
#include "io/file.h"

namespace turboloader {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::system_clock;

constexpr size_t kMaxSegments = 4096;
constexpr size_t kNameLength = 16;

struct Usage {
  uint64_t bytes = 0;
  CacheIndex::Time used{};
};

Usage usage_of(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return {};
  const auto time = std::chrono::duration_cast<CacheIndex::Time::duration>(
      std::chrono::nanoseconds(platform::times_of(status).modified));
  return {static_cast<uint64_t>(status.st_size), CacheIndex::Time(time)};
}

bool create(const std::string& path) {
  return Descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666))
             .number() >= 0;
}

}  // namespace

KeyRow KeyRow::of(uint64_t key, uint32_t offset) {
  return {key, offset, static_cast<uint32_t>(Key{key}.with(offset).value)};
}

std::string CacheIndex::path(uint64_t segment, const char* suffix) const {
  std::array<char, kNameLength + 1> name{};
  std::snprintf(name.data(), name.size(), "%016" PRIx64, segment);
  return folder_ + "/" + name.data() + suffix;
}

// The system's own stamp lags the clock by a tick, so it serves only for someone else's file.
void CacheIndex::mark_used(uint64_t segment) const {
  const std::string path = entries_path(segment);
  const int64_t count = std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
  const timespec time{static_cast<time_t>(count / 1'000'000'000),
                      static_cast<long>(count % 1'000'000'000)};
  const std::array<timespec, 2> both{time, time};
  if (::utimensat(AT_FDCWD, path.c_str(), both.data(), 0) != 0)
    ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
}

std::vector<uint64_t> CacheIndex::list() const {
  std::vector<uint64_t> numbers;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir(folder_.c_str()), ::closedir);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this thread's own.
  while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr) {
    const Bytes name = entry->d_name;
    if (name.find_first_not_of("0123456789abcdef") != kNameLength) continue;
    if (name.substr(kNameLength) == ".notes" || name.substr(kNameLength) == ".keys") {
      numbers.push_back(std::strtoull(entry->d_name, nullptr, 16));
    }
  }
  std::sort(numbers.begin(), numbers.end());
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  return numbers;
}

CacheIndex::Slot& CacheIndex::slot_of(uint32_t key_low, uint32_t key_high) {
  for (size_t at = key_low >> 1;; ++at) {
    Slot& slot = slots_[at & (slots_.size() - 1)];
    if (slot.key_low == 0 || (slot.key_low == key_low && slot.key_high == key_high)) return slot;
  }
}

CacheIndex::Slot& CacheIndex::slot_of(uint64_t key) {
  return slot_of(static_cast<uint32_t>(key) | 1, key >> 44);
}

void CacheIndex::insert(const KeyRow& row, size_t segment) {
  if (5 * used_slots_ > 4 * slots_.size()) {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.key_low != 0) slot_of(slot.key_low, slot.key_high) = slot;
    }
  }
  Slot& slot = slot_of(row.key);
  used_slots_ += slot.key_low == 0 ? 1 : 0;
  slot = {static_cast<uint32_t>(row.key) | 1, static_cast<uint32_t>(row.key >> 44),
          static_cast<uint32_t>(segment), row.offset};
}

// After a torn row, it moves on a byte at a time until rows make sense again.
void CacheIndex::read_rows(size_t segment) {
  uint64_t& done = segments_[segment].rows_read;
  const Descriptor file(
      ::open(keys_path(segments_[segment].number).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::array<uint8_t, 16384> bytes;
  for (size_t count = bytes.size(); count == bytes.size();) {
    count = std::max<ssize_t>(
        ::pread(file.number(), bytes.data(), bytes.size(), static_cast<off_t>(done)), 0);
    size_t at = 0;
    while (at + sizeof(KeyRow) <= count) {
      const auto row = load<KeyRow>(&bytes[at]);
      const bool is_whole = row.checksum == KeyRow::of(row.key, row.offset).checksum;
      if (is_whole) insert(row, segment);
      at += is_whole ? sizeof row : 1;
    }
    done += at;
  }
}

void CacheIndex::refresh() {
  std::vector<uint64_t> numbers = list();
  if (numbers.size() > kMaxSegments) numbers.erase(numbers.begin(), numbers.end() - kMaxSegments);
  const auto is_intact = [&](const Segment& known, uint64_t number) {
    return known.number == number && usage_of(keys_path(number)).bytes >= known.rows_read;
  };
  if (numbers.size() < segments_.size() ||
      !std::equal(segments_.begin(), segments_.end(), numbers.begin(), is_intact)) {
    segments_.clear();
    std::fill(slots_.begin(), slots_.end(), Slot{});
    used_slots_ = 0;
  }
  for (size_t n = 0; n < numbers.size(); ++n) {
    if (n == segments_.size()) segments_.push_back({numbers[n]});
    read_rows(n);
  }
  refreshed_ = Clock::now();
}

std::optional<CacheIndex::EntryLocation> CacheIndex::find(uint64_t key, Time since) {
  const std::scoped_lock lock(mutex_);
  const Time now = Clock::now();
  const bool is_missing = slot_of(key).key_low == 0;
  if (refreshed_ < std::min(since, now) || (is_missing && now - refreshed_ > 1s)) {
    refresh();
  } else if (is_missing && !segments_.empty()) {
    read_rows(segments_.size() - 1);
  }
  const Slot& slot = slot_of(key);
  if (slot.key_low == 0) return std::nullopt;
  Segment& segment = segments_[slot.segment];
  if (segment.marked < since || now - segment.marked > 1min) {
    mark_used(segment.number);
    segment.marked = now;
  }
  return EntryLocation{segment.number, slot.offset};
}

std::optional<uint64_t> CacheIndex::newest_segment() {
  const std::scoped_lock lock(mutex_);
  return segments_.empty() ? std::nullopt : std::optional(segments_.back().number);
}

std::optional<uint64_t> CacheIndex::next_segment(std::optional<uint64_t> full, uint64_t bytes,
                                                 uint64_t limit, Time since) {
  if (bytes > limit) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  refresh();
  if (!segments_.empty() && segments_.back().number != full) return segments_.back().number;

  std::vector<std::tuple<Time, uint64_t, uint64_t>> by_use;
  for (const Segment& segment : segments_) {
    const Usage entries = usage_of(entries_path(segment.number));
    by_use.emplace_back(entries.used, segment.number,
                        entries.bytes + usage_of(keys_path(segment.number)).bytes);
    bytes += std::get<2>(by_use.back());
  }
  std::sort(by_use.begin(), by_use.end());
  for (const auto& [used, number, size] : by_use) {
    if (bytes <= limit || used >= since) break;
    ::unlink(keys_path(number).c_str());
    if (::unlink(entries_path(number).c_str()) == 0 || errno == ENOENT) bytes -= size;
  }
  if (bytes > limit) return std::nullopt;

  // Processes that get here together choose the same number. After the folder was emptied, it is
  // one that no process can take for a segment that it knows.
  const auto ticks = static_cast<uint64_t>(Clock::now().time_since_epoch() / 1ms) << 8;
  const uint64_t number = segments_.empty() ? ticks : segments_.back().number + 1;
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  if (!create(entries_path(number)) || !create(keys_path(number))) return std::nullopt;
  mark_used(number);
  refresh();
  return number;
}

}  // namespace turboloader
