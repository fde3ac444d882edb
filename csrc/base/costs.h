#pragma once

#include <array>
#include <bitset>
#include <chrono>
#include <cstdint>
#include <utility>

namespace turboloader {

enum Stage : uint8_t { kRead, kDecode, kTransform, kCallback, kStageCount };

// A Mark is something that can happen to a sample and that the stats count.
enum Mark : uint8_t { kFallback, kIndexed, kCached, kGpuDecoded, kCpuResized, kMarkCount };

// Costs holds the time and the bytes that loading some samples took.
struct Costs {
  uint64_t bytes_read = 0;
  // The next two count the whole epoch's network use since the last batch, so they are not summed.
  uint64_t requests = 0;
  uint64_t bytes_fetched = 0;
  std::array<uint64_t, kMarkCount> marked{};
  std::array<double, kStageCount> seconds{};

  Costs& operator+=(const Costs& other) {
    bytes_read += other.bytes_read;
    for (size_t mark = 0; mark < kMarkCount; ++mark) marked[mark] += other.marked[mark];
    for (size_t stage = 0; stage < kStageCount; ++stage) seconds[stage] += other.seconds[stage];
    return *this;
  }
};

// A Meter measures the costs of one thread.
struct Meter {
  using Clock = std::chrono::steady_clock;

  Costs costs;
  std::bitset<kMarkCount> marks;  // These two are of the sample in hand.
  bool missed_cache = false;
  Clock::time_point mark = Clock::now();
  bool is_timing = true;
  std::array<double, kStageCount> before_sampling{};

  void begin_sample() {
    marks.reset();
    missed_cache = false;
  }

  // A sample counts as cached only if all its fields were.
  void count_cache_lookup(bool is_hit) {
    missed_cache |= !is_hit;
    marks.set(kCached, !missed_cache);
  }

  void count_sample() {
    if (marks.none()) return;
    for (size_t each = 0; each < kMarkCount; ++each) costs.marked[each] += marks[each] ? 1 : 0;
  }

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
