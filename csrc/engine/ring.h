#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

namespace turboloader {

// A Ring is a bounded lock-free queue, first in first out, for one producer and any number of
// consumers.
//
// A consumer reads the oldest slot and then claims it by advancing `head_`. If the slot was reused
// meanwhile, `head_` has moved, the claim fails, and what was read is dropped. No thread ever waits
// for another, even one that is descheduled half way.
template <class T>
class Ring {
  static_assert(std::atomic<T>::is_always_lock_free);
  static_assert(std::atomic<uint64_t>::is_always_lock_free);

 public:
  explicit Ring(size_t capacity) : slots_(capacity) {}

  // Returns false if the ring is full.
  bool push(T value) {
    const uint64_t tail = tail_.load(std::memory_order_relaxed);
    if (tail - head_.load(std::memory_order_acquire) == slots_.size()) return false;
    slots_[tail % slots_.size()].store(value, std::memory_order_relaxed);
    tail_.store(tail + 1, std::memory_order_release);
    return true;
  }

  std::optional<T> pop() {
    uint64_t head = head_.load(std::memory_order_acquire);
    while (head != tail_.load(std::memory_order_acquire)) {
      const T value = slots_[head % slots_.size()].load(std::memory_order_relaxed);
      if (head_.compare_exchange_weak(head, head + 1, std::memory_order_acq_rel)) return value;
    }
    return std::nullopt;
  }

  size_t size() const {
    const uint64_t head = head_.load();
    return static_cast<size_t>(tail_.load() - head);
  }

 private:
  std::vector<std::atomic<T>> slots_;
  alignas(64) std::atomic<uint64_t> head_{0};
  alignas(64) std::atomic<uint64_t> tail_{0};
};

}  // namespace turboloader
