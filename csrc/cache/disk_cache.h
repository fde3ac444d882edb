#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "base/content_cache.h"
#include "cache/cache_index.h"

namespace turboloader {

// A DiskCache is one epoch's access to the cache folder; see "segments" in cache_index.h. It holds
// no file open. Once it cannot write, or has no room, it stops trying until the next epoch.
class DiskCache : public ContentCache {
 public:
  // An entry is either a short index of its subject or a full copy of it.
  enum class Content : uint8_t { kIndexes, kCopies };

  // The cache never makes room by removing an entry that has been used `since` then.
  DiskCache(std::shared_ptr<CacheIndex> cache_index, uint64_t max_bytes,
            CacheIndex::Time since = std::chrono::system_clock::now(),
            Content content = Content::kIndexes)
      : index_(std::move(cache_index)), max_bytes_(max_bytes), since_(since), content_(content) {}

  std::optional<std::string> find(const Fingerprint& subject) override;
  bool holds(const Fingerprint& subject) override;
  bool has_room() const override { return has_room_; }
  void keep(const Fingerprint& subject, Bytes entry) override;

  uint64_t kept() const { return kept_; }

 private:
  enum class Outcome : uint8_t { kDone, kNeedsSegment, kFailed };

  size_t longest(const Fingerprint& subject) const;
  uint64_t segment_bytes() const;
  Outcome append(uint64_t segment, uint64_t key, Bytes record) const;

  std::shared_ptr<CacheIndex> index_;
  uint64_t max_bytes_;
  CacheIndex::Time since_;
  Content content_;
  CacheIndex::Time began_ = std::chrono::system_clock::now();
  std::atomic<bool> has_room_{true};
  std::atomic<uint64_t> kept_{0};
};

}  // namespace turboloader
