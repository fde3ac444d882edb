#pragma once

#include <array>
#include <cstdint>

#include "base/array.h"

namespace turboloader {

// A StridedCopy copies between two layouts of one array, in nested loops around a run of contiguous
// bytes. It serves for cutting a box, for transposing and, with source strides of zero, for
// filling.
class StridedCopy {
 public:
  struct Loop {
    uint64_t count;
    uint64_t from;  // Strides, in bytes.
    uint64_t to;
  };

  explicit StridedCopy(uint64_t item_bytes) : run_(item_bytes) {}  // NOLINT: loops_ fills as used

  // Adds an axis, outside all earlier ones.
  void wrap(Loop loop) {
    if (loop.count == 1) return;
    if (depth_ == 0 && loop.from == run_ && loop.to == run_) {
      run_ *= loop.count;
    } else {
      loops_.at(depth_++) = loop;
    }
  }

  // Reorders the loops to go through the source from front to back.
  void follow_source();

  size_t depth() const { return depth_; }
  const Loop& loop(size_t depth) const { return loops_[depth - 1]; }

  // These give the bytes that the innermost `depth` loops copy, and how far they reach in the
  // source.
  uint64_t bytes(size_t depth) const;
  uint64_t reach(size_t depth) const;

  void run(const uint8_t* from, uint8_t* to) const { run(depth_, from, to); }
  void run(size_t depth, const uint8_t* from, uint8_t* to) const;

  // Runs once from each `from + step * index`, and writes the results end to end.
  void gather(const uint8_t* from, uint64_t step, const uint64_t* indices, size_t count,
              uint8_t* to) const;

 private:
  std::array<Loop, kMaxRank> loops_;  // Innermost first.
  size_t depth_ = 0;
  uint64_t run_;
};

// The byte strides of an array in C order.
Shape c_strides(const Shape& shape, uint64_t item_bytes);

// Copies an array of `shape` between any strides.
void copy_array(const Shape& shape, uint64_t item_bytes, const uint8_t* from,
                const Shape& from_strides, uint8_t* to, const Shape& to_strides);

}  // namespace turboloader
