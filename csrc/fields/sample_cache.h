#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "base/array.h"
#include "base/image.h"

namespace turboloader {

// Memory that the caches of several fields share.
class CacheBudget {
 public:
  explicit CacheBudget(uint64_t bytes) : total_(bytes), left_(bytes) {}

  uint64_t total() const { return total_; }

  bool take(uint64_t bytes);
  void give_back(uint64_t bytes) { left_ += bytes; }

 private:
  uint64_t total_;
  std::atomic<uint64_t> left_;
};

// A SampleCache keeps one field's decoded samples for as long as the budget lasts. None is ever
// dropped: under a shuffle no sample is likelier to come next than another. So it needs no lock,
// even across a fork.
class SampleCache {
 public:
  struct Entry {
    Entry(std::shared_ptr<CacheBudget> budget, uint64_t cost)
        : budget_(std::move(budget)), cost_(cost) {}
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() { budget_->give_back(cost_); }

    uint64_t index = 0;
    std::unique_ptr<uint8_t[]> data;
    ArraySpec spec;   // This describes a plain value.
    ImageInfo image;  // This describes an image, which had `decoded_size` before its fixed steps.
    Size decoded_size;
    Entry* next = nullptr;  // This is the next entry in the bucket.

   private:
    std::shared_ptr<CacheBudget> budget_;
    uint64_t cost_;
  };

  SampleCache(std::shared_ptr<CacheBudget> budget, uint64_t samples);
  SampleCache(const SampleCache&) = delete;
  SampleCache& operator=(const SampleCache&) = delete;
  ~SampleCache();

  const Entry* find(uint64_t index) const;

  // Returns an entry to fill and add, or null if the budget does not allow it.
  std::unique_ptr<Entry> reserve(uint64_t bytes);
  const Entry* add(uint64_t index, std::unique_ptr<Entry> entry);

 private:
  size_t bucket_of(uint64_t index) const { return index % buckets_.size(); }

  std::shared_ptr<CacheBudget> budget_;
  std::vector<std::atomic<Entry*>> buckets_;  // They own their chains.
};

}  // namespace turboloader
