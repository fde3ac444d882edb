#include "base/strided_copy.h"

#include <algorithm>
#include <cstring>

namespace turboloader {
namespace {

// With the size known, each memcpy is one move.
template <size_t kBytes>
void copy_items(const StridedCopy::Loop& loop, const uint8_t* from, uint8_t* to) {
  const auto [count, from_step, to_step] = loop;
  for (uint64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, kBytes);
}

template <size_t kBytes>
void gather_items(const uint8_t* from, uint64_t step, const uint64_t* indices, size_t count,
                  uint8_t* to) {
  for (size_t i = 0; i < count; ++i) std::memcpy(to + i * kBytes, from + indices[i] * step, kBytes);
}

}  // namespace

void StridedCopy::follow_source() {
  std::sort(loops_.begin(), loops_.begin() + depth_,
            [](const Loop& a, const Loop& b) { return a.from < b.from; });
}

uint64_t StridedCopy::bytes(size_t depth) const {
  uint64_t total = run_;
  for (size_t i = 0; i < depth; ++i) total *= loops_[i].count;
  return total;
}

uint64_t StridedCopy::reach(size_t depth) const {
  uint64_t total = run_;
  for (size_t i = 0; i < depth; ++i) total += (loops_[i].count - 1) * loops_[i].from;
  return total;
}

void StridedCopy::run(size_t depth, const uint8_t* from, uint8_t* to) const {
  if (depth == 0) {
    copy_bytes(from, static_cast<size_t>(run_), to);
    return;
  }
  const Loop& outer = loop(depth);
  switch (depth == 1 ? run_ : 0) {
    case 1:
      return copy_items<1>(outer, from, to);
    case 2:
      return copy_items<2>(outer, from, to);
    case 4:
      return copy_items<4>(outer, from, to);
    case 8:
      return copy_items<8>(outer, from, to);
    default:
      for (uint64_t i = 0; i < outer.count; ++i) {
        run(depth - 1, from + i * outer.from, to + i * outer.to);
      }
  }
}

// The items lie far apart, so the time goes into waiting for memory. A loop of single moves has
// many of those waits under way at once. Before a longer copy, all the items are asked for.
void StridedCopy::gather(const uint8_t* from, uint64_t step, const uint64_t* indices, size_t count,
                         uint8_t* to) const {
  constexpr size_t kLine = 64;
  const auto each = static_cast<size_t>(bytes(depth_));
  switch (depth_ == 0 ? run_ : 0) {
    case 1:
      return gather_items<1>(from, step, indices, count, to);
    case 2:
      return gather_items<2>(from, step, indices, count, to);
    case 4:
      return gather_items<4>(from, step, indices, count, to);
    case 8:
      return gather_items<8>(from, step, indices, count, to);
    default:
      for (size_t i = 0; i < count; ++i) {
        const uint8_t* const item = from + indices[i] * step;
        for (size_t at = 0; at < std::min(each, 4 * kLine); at += kLine)
          __builtin_prefetch(item + at);
      }
      for (size_t i = 0; i < count; ++i) run(from + indices[i] * step, to + i * each);
  }
}

Shape c_strides(const Shape& shape, uint64_t item_bytes) {
  Shape strides(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = item_bytes;
    item_bytes *= shape[axis];
  }
  return strides;
}

void copy_array(const Shape& shape, uint64_t item_bytes, const uint8_t* from,
                const Shape& from_strides, uint8_t* to, const Shape& to_strides) {
  if (product(shape) == 0) return;
  StridedCopy copy(item_bytes);
  for (size_t axis = shape.size(); axis-- > 0;) {
    copy.wrap({shape[axis], from_strides[axis], to_strides[axis]});
  }
  copy.run(from, to);
}

}  // namespace turboloader
