#pragma once

#include <array>
#include <chrono>
#include <cstdint>

namespace turboloader {

enum Stage : uint8_t { kRead, kDecode, kTransform, kCallback, kStageCount };

// What some samples cost.
struct Costs {
  uint64_t bytes_read = 0;
  uint64_t fallback_samples = 0;
  std::array<double, kStageCount> seconds{};

  Costs& operator+=(const Costs& other) {
    bytes_read += other.bytes_read;
    fallback_samples += other.fallback_samples;
    for (size_t stage = 0; stage < kStageCount; ++stage) seconds[stage] += other.seconds[stage];
    return *this;
  }
};

// One thread's running account.
struct Meter {
  using Clock = std::chrono::steady_clock;

  Costs costs;
  bool used_fallback = false;  // For the sample in hand.
  Clock::time_point mark = Clock::now();

  // Counts the time since the last call towards `stage`.
  void charge(Stage stage) {
    const Clock::time_point now = Clock::now();
    costs.seconds[stage] += std::chrono::duration<double>(now - mark).count();
    mark = now;
  }
};

}  // namespace turboloader
