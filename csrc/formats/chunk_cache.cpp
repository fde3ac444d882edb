#include "formats/chunk_cache.h"

#include <utility>

#include "base/error.h"
#include "base/random.h"

namespace turboloader {

uint64_t ChunkCache::key_of(uint64_t owner, uint64_t number) {
  return Key{owner}.with(number).value;
}

std::shared_ptr<ChunkCache::Entry> ChunkCache::find_or_add(uint64_t key) {
  Stripe& stripe = stripe_of(key);
  const std::scoped_lock lock(stripe.mutex);
  std::shared_ptr<Entry>& entry = stripe.entries[key];
  if (!entry) {
    entry = std::make_shared<Entry>();
    entry->key = key;
  }
  if (!entry->used) entry->used = true;  // A needless write would cost other cores their copy.
  return entry;
}

std::shared_ptr<const Chunk> ChunkCache::get(const ChunkId& chunk_id, const Decode& decode) {
  std::shared_ptr<Entry> entry = find_or_add(key_of(chunk_id.owner, chunk_id.number));
  if (!entry->ready) await(chunk_id, *entry, decode);
  return entry;
}

bool ChunkCache::has(const ChunkId& chunk_id) {
  const uint64_t key = key_of(chunk_id.owner, chunk_id.number);
  Stripe& stripe = stripe_of(key);
  const std::scoped_lock lock(stripe.mutex);
  const auto found = stripe.entries.find(key);
  return found != stripe.entries.end() && found->second->ready;
}

void ChunkCache::await(const ChunkId& chunk_id, Entry& entry, const Decode& decode) {
  std::unique_lock lock(entry.decoding, std::try_to_lock);
  uint64_t number = chunk_id.number;
  for (size_t i = 0; !lock && !entry.ready && i < read_ahead_; ++i) {
    if (++number >= chunk_id.end) break;
    const std::shared_ptr<Entry> next = find_or_add(key_of(chunk_id.owner, number));
    try {
      if (const std::unique_lock free(next->decoding, std::try_to_lock); free) {
        fill(*next, number, decode);
      }
    } catch (const DataError&) {  // The samples in that chunk will report it.
      break;
    }
  }
  if (!lock) lock.lock();
  fill(entry, chunk_id.number, decode);
}

// A failed entry stays, empty, and whoever wants it next tries again.
void ChunkCache::fill(Entry& entry, uint64_t number, const Decode& decode) {
  if (entry.ready) return;
  try {
    decode(number, entry);
  } catch (...) {
    static_cast<Chunk&>(entry) = {};
    throw;
  }
  entry.ready = true;
  admit(entry);
}

void ChunkCache::admit(const Entry& entry) {
  constexpr uint64_t kOverhead = 256;
  const std::scoped_lock lock(mutex_);
  const uint64_t size = entry.size() + kOverhead;
  bytes_ += size;
  for (size_t chances = queue_.size(); bytes_ > capacity_ && !queue_.empty();) {
    const auto oldest = queue_.front();
    queue_.pop_front();
    Stripe& stripe = stripe_of(oldest.first);
    const std::scoped_lock stripe_lock(stripe.mutex);
    if (chances > 0 && std::exchange(stripe.entries.at(oldest.first)->used, false)) {
      --chances;
      queue_.push_back(oldest);
    } else {
      stripe.entries.erase(oldest.first);
      bytes_ -= oldest.second;
      ++evictions_;
    }
  }
  queue_.emplace_back(entry.key, size);
}

}  // namespace turboloader
