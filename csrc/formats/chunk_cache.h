#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "base/bytes.h"

namespace turboloader {

// A Chunk holds decoded bytes. One that was never written has no data.
class Chunk {
 public:
  uint8_t* allocate(size_t size) {
    data_ = memory_.reserve(size);
    size_ = size;
    return data_;
  }

  const uint8_t* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  Scratch memory_;
  uint8_t* data_ = nullptr;
  size_t size_ = 0;
};

// A ChunkCache holds decoded chunks for all the threads of an epoch. Two threads never decode the
// same chunk at once.
//
// A hit takes one of many locks, and only sets a flag. Eviction is first in, first out, with a
// second chance for a chunk that was used since the last look.
class ChunkCache {
 public:
  // A ChunkId names a chunk. Reading in order would want the chunks after it next, up to `end`.
  struct ChunkId {
    uint64_t owner;
    uint64_t number;
    uint64_t end = 0;
  };
  using Decode = std::function<void(uint64_t number, Chunk&)>;

  // When samples are read in order, all threads want the same chunk. So one that would have to wait
  // for it decodes one of the next `read_ahead` instead.
  ChunkCache(uint64_t capacity, size_t read_ahead) : capacity_(capacity), read_ahead_(read_ahead) {}

  // The result stays valid after its eviction. After a failure, the next call tries again.
  std::shared_ptr<const Chunk> get(const ChunkId& chunk_id, const Decode& decode);

  bool has(const ChunkId& chunk_id);

  // The chunks that one thread has lately had, which it can have again without a lock or a write
  // to shared memory. It lets go of them all once the cache has evicted any.
  class Recent {
   public:
    // The result is valid until the next call.
    template <class Function>
    const Chunk& get(ChunkCache& cache, const ChunkId& chunk_id, const Function& decode) {
      if (const uint64_t now = cache.evictions_; now != evictions_) {
        evictions_ = now;
        for (const uint16_t used : used_) slots_[used].chunk.reset();
        used_.clear();
      }
      const auto number = slot_of(chunk_id);
      Slot& slot = slots_[number];
      if (!slot.holds(chunk_id)) {
        if (!slot.chunk) used_.push_back(number);
        slot = {chunk_id.owner, chunk_id.number, cache.get(chunk_id, decode)};
      }
      return *slot.chunk;
    }

    const uint8_t* peek(const ChunkId& chunk_id) const {
      const Slot& slot = slots_[slot_of(chunk_id)];
      return slot.holds(chunk_id) ? slot.chunk->data() : nullptr;
    }

   private:
    static constexpr size_t kSlots = 512;

    struct Slot {
      uint64_t owner = 0;
      uint64_t number = 0;
      std::shared_ptr<const Chunk> chunk;

      bool holds(const ChunkId& chunk_id) const {
        return chunk && owner == chunk_id.owner && number == chunk_id.number;
      }
    };

    static uint16_t slot_of(const ChunkId& chunk_id) {
      return static_cast<uint16_t>((chunk_id.owner + chunk_id.number) % kSlots);
    }

    std::array<Slot, kSlots> slots_;
    std::vector<uint16_t> used_;
    uint64_t evictions_ = 0;
  };

 private:
  struct Entry : Chunk {
    uint64_t key = 0;
    std::mutex decoding;
    std::atomic<bool> ready{false};
    bool used = false;  // Guarded by its stripe.
  };
  struct alignas(64) Stripe {
    std::mutex mutex;
    std::unordered_map<uint64_t, std::shared_ptr<Entry>> entries;
  };

  static uint64_t key_of(uint64_t owner, uint64_t number);
  Stripe& stripe_of(uint64_t key) { return stripes_[key % stripes_.size()]; }
  std::shared_ptr<Entry> find_or_add(uint64_t key);
  void await(const ChunkId& chunk_id, Entry& entry, const Decode& decode);
  void fill(Entry& entry, uint64_t number, const Decode& decode);
  void admit(const Entry& entry);

  std::array<Stripe, 64> stripes_;
  const uint64_t capacity_;
  const size_t read_ahead_;
  std::atomic<uint64_t> evictions_{0};
  std::mutex mutex_;                                 // Guards what follows.
  std::deque<std::pair<uint64_t, uint64_t>> queue_;  // Keys and sizes.
  uint64_t bytes_ = 0;
};

}  // namespace turboloader
