#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace turboloader {

// Recycles batch memory, because fresh pages cost several times as much to fill as used ones.
// A buffer returns when its last reference goes, on any thread, and may outlive the pool. The pool
// grows rather than wait for one, and keeps up to `max_idle` that are not in use. It must be owned
// by a shared_ptr.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  explicit BufferPool(size_t max_idle) : max_idle_(max_idle) { idle_.reserve(max_idle + 1); }

  virtual ~BufferPool() = default;

  // Returns null if no idle buffer is large enough and `may_grow` is false.
  virtual std::shared_ptr<uint8_t> acquire(size_t bytes, bool may_grow);

 private:
  struct Block {
    std::shared_ptr<uint8_t> memory;
    size_t capacity = 0;
  };

  Block take_idle(size_t bytes);
  void put_back(Block block);

  size_t max_idle_;
  std::vector<Block> idle_;  // The oldest is first. The fork-safe mutex guards it.
};

}  // namespace turboloader
