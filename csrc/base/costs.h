#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <utility>

namespace turboloader {

enum Stage : uint8_t { kRead, kDecode, kTransform, kCallback, kStageCount };

// What some samples cost.
struct Costs {
  uint64_t bytes_read = 0;
  uint64_t fallback_samples = 0;
  uint64_t indexed_samples = 0;
  uint64_t cached_samples = 0;
  std::array<double, kStageCount> seconds{};

  Costs& operator+=(const Costs& other) {
    bytes_read += other.bytes_read;
    fallback_samples += other.fallback_samples;
    indexed_samples += other.indexed_samples;
    cached_samples += other.cached_samples;
    for (size_t stage = 0; stage < kStageCount; ++stage) seconds[stage] += other.seconds[stage];
    return *this;
  }
};

// One thread's running account.
struct Meter {
  using Clock = std::chrono::steady_clock;

  Costs costs;
  bool used_fallback = false;  // These four are of the sample in hand.
  bool used_index = false;
  bool used_cache = false;
  bool missed_cache = false;
  Clock::time_point mark = Clock::now();
  bool is_timing = true;
  std::array<double, kStageCount> before_sampling{};

  // Counts the time since the last call towards `stage`.
  void charge(Stage stage) {
    if (!is_timing) return;
    const Clock::time_point now = Clock::now();
    costs.seconds[stage] += std::chrono::duration<double>(now - mark).count();
    mark = now;
  }

  // The time of a pause is shared among the stages as the time since `start_sampling` was.
  void start_sampling() { before_sampling = costs.seconds; }
  void pause() { is_timing = false; }
  void resume() {
    if (std::exchange(is_timing, true)) return;
    const Clock::time_point now = Clock::now();
    const double paused = std::chrono::duration<double>(now - std::exchange(mark, now)).count();
    double sampled = 1e-12;
    for (size_t i = 0; i < kStageCount; ++i) sampled += costs.seconds[i] - before_sampling[i];
    for (size_t i = 0; i < kStageCount; ++i) {
      costs.seconds[i] += (costs.seconds[i] - before_sampling[i]) * paused / sampled;
    }
  }
};

}  // namespace turboloader
