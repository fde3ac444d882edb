#include "engine/buffer_pool.h"

#include <algorithm>
#include <utility>

#include "base/platform.h"

namespace turboloader {

std::shared_ptr<uint8_t> BufferPool::acquire(size_t bytes, bool may_grow) {
  Block block = take_idle(bytes);
  if (!block.memory && !may_grow) return nullptr;
  if (!block.memory) block = {platform::allocate(bytes), bytes};
  uint8_t* data = block.memory.get();
  return {data, [pool = weak_from_this(), block = std::move(block)](uint8_t*) mutable {
            if (const auto alive = pool.lock()) alive->put_back(std::move(block));
          }};
}

BufferPool::Block BufferPool::take_idle(size_t bytes) {
  const std::scoped_lock lock(platform::fork_safe_mutex());
  // Of the smallest that fit, the newest is the likeliest to be in a cache still.
  const auto rank = [&](const Block& block) {
    return std::pair{block.capacity < bytes, block.capacity};
  };
  const auto found =
      std::min_element(idle_.rbegin(), idle_.rend(),
                       [&](const Block& a, const Block& b) { return rank(a) < rank(b); });
  if (found == idle_.rend() || found->capacity < bytes) return {};
  Block block = std::move(*found);
  idle_.erase(std::next(found).base());
  return block;
}

void BufferPool::put_back(Block block) {
  Block evicted;  // Freed after the lock is released.
  const std::scoped_lock lock(platform::fork_safe_mutex());
  idle_.push_back(std::move(block));
  if (idle_.size() > max_idle_) {
    evicted = std::move(idle_.front());
    idle_.erase(idle_.begin());
  }
}

}  // namespace turboloader
