// The cache index tells one process where the entries in a cache folder are.
//
// Note: segments
//
// Entries are only ever appended, to the newest of a few *segments*, and they are evicted a whole
// segment at a time. A segment is two files. `N.notes` holds the entries, each behind its subject
// and a checksum. `N.keys` has a short row for each entry, which says where it is. A process reads
// the rows once, and after that only those that others have added. There are no locks between
// processes: whatever a race, a crash or a full disk leaves behind fails its checksum, and counts
// as absent.
#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace turboloader {

struct KeyRow {
  uint64_t key = 0;
  uint32_t offset = 0;
  uint32_t checksum = 0;

  static KeyRow of(uint64_t key, uint32_t offset);
};

// All threads may use a CacheIndex at once. A forked child needs its own, since a thread may have
// held the lock.
class CacheIndex {
 public:
  using Time = std::chrono::system_clock::time_point;

  struct EntryLocation {
    uint64_t segment;
    uint32_t offset;
  };

  explicit CacheIndex(std::string folder) : folder_(std::move(folder)) {}

  std::string entries_path(uint64_t segment) const { return path(segment, ".notes"); }
  std::string keys_path(uint64_t segment) const { return path(segment, ".keys"); }

  // Finds an entry, and marks its segment as having been used `since` then.
  std::optional<EntryLocation> find(uint64_t key, Time since);

  void mark_used(uint64_t segment) const;

  std::optional<uint64_t> newest_segment();

  // Returns a segment that is newer than `full` and has room for `bytes` under the limit. To make
  // that room it removes the least recently used segments, but none that was used `since` then. A
  // dataset that outgrows the limit would otherwise evict each of its entries before their next
  // use.
  std::optional<uint64_t> next_segment(std::optional<uint64_t> full, uint64_t bytes, uint64_t limit,
                                       Time since);

 private:
  struct Segment {
    uint64_t number;
    uint64_t rows_read = 0;  // This counts bytes.
    Time marked{};
  };

  struct Slot {  // A slot takes 12 bytes. A key is never zero.
    uint32_t key_low = 0;
    uint32_t key_high : 20;
    uint32_t segment : 12;
    uint32_t offset = 0;
  };

  std::string path(uint64_t segment, const char* suffix) const;
  std::vector<uint64_t> list() const;
  void refresh();
  void read_rows(size_t segment);
  Slot& slot_of(uint32_t key_low, uint32_t key_high);
  Slot& slot_of(uint64_t key);
  void insert(const KeyRow& row, size_t segment);

  std::string folder_;
  std::mutex mutex_;
  std::vector<Segment> segments_;  // Oldest first.
  std::vector<Slot> slots_ = std::vector<Slot>(1024);
  size_t used_slots_ = 0;
  Time refreshed_{};
};

}  // namespace turboloader
