#include "fields/sample_cache.h"

#include <algorithm>
#include <utility>

namespace turboloader {
namespace {

// This includes the entry's share of the buckets and of the allocator's overhead.
constexpr uint64_t kEntryBytes = sizeof(SampleCache::Entry) + 96;

}  // namespace

bool CacheBudget::take(uint64_t bytes) {
  uint64_t left = left_;
  while (left >= bytes && !left_.compare_exchange_weak(left, left - bytes)) {
  }
  return left >= bytes;
}

SampleCache::SampleCache(std::shared_ptr<CacheBudget> budget, uint64_t samples)
    : budget_(std::move(budget)),
      buckets_(std::min({samples, budget_->total() / kEntryBytes / 2, uint64_t{1} << 24}) | 1) {}

SampleCache::~SampleCache() {
  for (Entry* entry : buckets_) {
    while (entry != nullptr) entry = std::unique_ptr<Entry>(entry)->next;
  }
}

const SampleCache::Entry* SampleCache::find(uint64_t index) const {
  const Entry* entry = buckets_[bucket_of(index)];
  while (entry != nullptr && entry->index != index) entry = entry->next;
  return entry;
}

std::unique_ptr<SampleCache::Entry> SampleCache::reserve(uint64_t bytes) {
  if (bytes > PTRDIFF_MAX || !budget_->take(bytes + kEntryBytes)) return nullptr;
  auto entry = std::make_unique<Entry>(budget_, bytes + kEntryBytes);
  entry->data.reset(new (std::nothrow) uint8_t[bytes]);
  return entry->data ? std::move(entry) : nullptr;
}

// Two threads may add the same sample at once. That wastes its room, and does no other harm.
const SampleCache::Entry* SampleCache::add(uint64_t index, std::unique_ptr<Entry> entry) {
  std::atomic<Entry*>& head = buckets_[bucket_of(index)];
  entry->index = index;
  entry->next = head;
  while (!head.compare_exchange_weak(entry->next, entry.get())) {
  }
  return entry.release();
}

}  // namespace turboloader
