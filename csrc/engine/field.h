#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <vector>

#include "base/random.h"
#include "codecs/image_reader.h"
#include "transforms/runner.h"

namespace turboloader {

struct ArraySpec {
  DType dtype = DType::kUint8;
  std::vector<size_t> shape;

  size_t bytes() const {
    return std::accumulate(shape.begin(), shape.end(), size_of(dtype), std::multiplies<>());
  }
  bool operator==(const ArraySpec& other) const {
    return dtype == other.dtype && shape == other.shape;
  }
};

// Contiguous values, with a share in their memory.
struct Array {
  ArraySpec spec;
  std::shared_ptr<uint8_t> data;
};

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

// What one thread keeps from sample to sample.
struct Workspace {
  using Clock = std::chrono::steady_clock;

  Scratch record;
  ImageReader images;
  Runner runner;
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

// One named part of every sample, and how to make it. Immutable, and shared by all threads.
class Field {
 public:
  // Gives the place for a result, once its form is known: usually its row in the batch.
  using Allocate = std::function<uint8_t*(const ArraySpec&)>;

  virtual ~Field() = default;

  // Calls `allocate` once and fills what it gives. Throws DataError for a bad sample.
  virtual void load(uint64_t index, Key key, Workspace& workspace,
                    const Allocate& allocate) const = 0;

  // The same, into memory of its own.
  Array load_alone(uint64_t index, Key key, Workspace& workspace) const;
};

}  // namespace turboloader
