#include "formats/arrays/grid.h"

#include <algorithm>
#include <stdexcept>

namespace turboloader {
namespace {

using Coordinates = std::array<uint64_t, kMaxRank>;

constexpr uint64_t kMaxPieces = uint64_t{1} << 20;

bool is_consistent(const GridLayout& layout) {
  const size_t rank = layout.shape.size();
  if (rank > kMaxRank || layout.chunk_shape.size() != rank || layout.strides.size() != rank ||
      layout.fill.size() != size_of(layout.dtype) || product(layout.chunk_shape) == 0 ||
      product(layout.shape) > INT64_MAX) {
    return false;
  }
  uint64_t end = layout.first_item + size_of(layout.dtype);
  for (size_t axis = 0; axis < rank; ++axis) {
    const uint64_t reach = product({layout.chunk_shape[axis] - 1, layout.strides[axis]});
    if (__builtin_add_overflow(end, reach, &end)) return false;
  }
  return end <= layout.chunk_bytes || product(layout.shape) == 0;
}

}  // namespace

Grid::Grid(GridLayout layout) : layout_(std::move(layout)) {
  if (!is_consistent(layout_)) throw std::invalid_argument("the array's layout is inconsistent");
  for (size_t axis = 0; axis < shape().size(); ++axis) {
    const uint64_t chunk = layout_.chunk_shape[axis];
    counts_.push_back(round_up(shape()[axis], chunk) / chunk);
  }
  count_ = product(counts_);
}

Shape Grid::position_of(uint64_t number) const {
  Shape position(counts_.size());
  for (size_t axis = counts_.size(); axis-- > 0; number /= counts_[axis]) {
    position[axis] = number % counts_[axis];
  }
  return position;
}

// A few bytes of metadata could otherwise keep a worker on one sample for hours.
void Grid::check_pieces(const uint64_t* extent) const {
  uint64_t pieces = 1;
  for (size_t axis = 0; axis < shape().size(); ++axis) {
    pieces *= divide_up(extent[axis], layout_.chunk_shape[axis]);
  }
  if (pieces > kMaxPieces) {
    throw DataError("its chunks are absurd: it lies in " + std::to_string(pieces) + " of them");
  }
}

template <class Use>
void Grid::each_overlap(const uint64_t* start, const uint64_t* extent, Reuse reuse, uint8_t* out,
                        const Use& use) const {
  const size_t rank = shape().size();
  const size_t item = size_of(layout_.dtype);
  // These hold the current overlap's first item in the array, and its extents.
  Coordinates corner;  // NOLINT: only `rank` items are used
  Coordinates sides;   // NOLINT
  std::copy_n(start, rank, corner.begin());
  if (count_ > kMaxPieces) check_pieces(extent);

  for (size_t axis = 1; axis > 0;) {
    StridedCopy copy(item);
    Overlap overlap{0, layout_.first_item, copy, out, reuse, sides.data()};
    uint64_t out_stride = item;
    uint64_t chunks = 1;
    for (size_t i = rank; i-- > 0; out_stride *= extent[i], chunks *= counts_[i]) {
      const uint64_t chunk = layout_.chunk_shape[i];
      const uint64_t position = counts_[i] == 1 ? 0 : corner[i] / chunk;
      const uint64_t inside = corner[i] - position * chunk;
      sides[i] = std::min(chunk - inside, start[i] + extent[i] - corner[i]);
      copy.wrap({sides[i], layout_.strides[i], out_stride});
      overlap.number += position * chunks;
      overlap.offset += inside * layout_.strides[i];
      if (out != nullptr) overlap.out += (corner[i] - start[i]) * out_stride;
    }

    use(overlap);

    for (axis = rank; axis > 0; --axis) {
      const size_t i = axis - 1;
      corner[i] += sides[i];
      if (corner[i] < start[i] + extent[i]) break;
      corner[i] = start[i];
    }
  }
}

void Grid::fill(const Overlap& overlap, const uint64_t* extent) const {
  uint64_t out_stride = size_of(layout_.dtype);
  StridedCopy copy(static_cast<size_t>(out_stride));
  for (size_t i = shape().size(); i-- > 0; out_stride *= extent[i])
    copy.wrap({overlap.sides[i], 0, out_stride});
  copy.run(data_of(layout_.fill), overlap.out);
}

// `copy` gets the place for so many stored items, which then become the array's values in `out`.
template <class Copy>
void Grid::read_items(size_t count, uint8_t* out, ReadContext& context, const Copy& copy) const {
  if (count == 0) return;
  const size_t bytes = count * size_of(layout_.dtype);
  uint8_t* stored = layout_.unpacking ? context.packed.reserve(bytes) : out;
  copy(stored);
  if (layout_.big_endian) swap_byte_order(layout_.dtype, stored, bytes);
  if (layout_.unpacking) unpack(layout_.dtype, stored, count, *layout_.unpacking, out);
}

void Grid::read(const uint64_t* start, const uint64_t* extent, Reuse reuse, uint8_t* out,
                ReadContext& context) const {
  size_t count = 1;
  for (size_t axis = 0; axis < shape().size(); ++axis) count *= static_cast<size_t>(extent[axis]);
  read_items(count, out, context, [&](uint8_t* stored) {
    each_overlap(start, extent, reuse, stored, [&](const Overlap& overlap) {
      if (!read_overlap(overlap, context)) fill(overlap, extent);
    });
  });
}

bool Grid::gather_rows(SampleList samples, uint64_t first, uint64_t step, uint8_t* out,
                       ReadContext& context) const {
  const uint8_t* const array = count_ == 1 ? at_hand(0, context) : nullptr;
  if (array == nullptr) return false;
  const size_t item = size_of(layout_.dtype);
  size_t row_bytes = item;
  StridedCopy copy(item);
  for (size_t i = shape().size() - 1; i > 0; row_bytes *= static_cast<size_t>(shape()[i--])) {
    copy.wrap({shape()[i], layout_.strides[i], row_bytes});
  }
  read_items(samples.count * row_bytes / item, out, context, [&](uint8_t* stored) {
    copy.gather(array + layout_.first_item + first * layout_.strides[0], step * layout_.strides[0],
                samples.indices, samples.count, stored);
  });
  return true;
}

void Grid::read_ahead(const uint64_t* start, const uint64_t* extent, ReadContext& context) const {
  if (std::find(extent, extent + shape().size(), 0) != extent + shape().size()) return;
  each_overlap(start, extent, Reuse::kNo, nullptr,
               [&](const Overlap& overlap) { read_overlap_ahead(overlap, context); });
}

bool Grid::read_overlap(const Overlap& overlap, ReadContext& context) const {
  const size_t bytes = checked_size("chunk", layout_.chunk_bytes, context.max_bytes);
  const bool is_whole = overlap.copy.depth() == 0 && overlap.copy.bytes(0) == bytes;
  if (overlap.reuse == Reuse::kYes && context.chunks) return read_through_cache(overlap, context);

  uint8_t* chunk = is_whole ? overlap.out : context.chunk.reserve(bytes);
  if (!decode(overlap.number, [chunk] { return chunk; }, context)) return false;
  if (!is_whole) overlap.copy.run(chunk + overlap.offset, overlap.out);
  return true;
}

bool Grid::read_through_cache(const Overlap& overlap, ReadContext& context) const {
  const ChunkCache::ChunkId chunk_id{layout_.id, overlap.number, count_};
  const Chunk& chunk =
      context.recent_chunks.get(*context.chunks, chunk_id, [&](uint64_t number, Chunk& fresh) {
        const auto bytes = static_cast<size_t>(layout_.chunk_bytes);
        decode(number, [&] { return fresh.allocate(bytes); }, context);
      });
  if (chunk.data() == nullptr) return false;
  overlap.copy.run(chunk.data() + overlap.offset, overlap.out);
  return true;
}

const uint8_t* Grid::at_hand(uint64_t number, const ReadContext& context) const {
  return context.recent_chunks.peek({layout_.id, number});
}

void Grid::prefetch(uint64_t row, const ReadContext& context) const {
  constexpr uint64_t kLine = 64;
  if (context.is_in_order || count_ != counts_[0]) return;
  const uint64_t number = row / layout_.chunk_shape[0];
  const uint8_t* chunk = at_hand(number, context);
  if (chunk == nullptr) return;
  const uint64_t start = (row - number * layout_.chunk_shape[0]) * layout_.strides[0];
  const uint64_t end =
      std::min(start + std::min(layout_.strides[0], 8 * kLine), layout_.chunk_bytes);
  for (uint64_t at = start; at < end; at += kLine) __builtin_prefetch(chunk + at);
  if (start < end) __builtin_prefetch(chunk + end - 1);
}

const uint8_t* MemoryGrid::at_hand(uint64_t /*number*/, const ReadContext& /*context*/) const {
  return data_;
}

bool MemoryGrid::read_overlap(const Overlap& overlap, ReadContext& /*context*/) const {
  overlap.copy.run(data_ + overlap.offset, overlap.out);
  return true;
}

bool MemoryGrid::decode(uint64_t /*number*/, const std::function<uint8_t*()>& allocate,
                        ReadContext& /*context*/) const {
  copy_bytes(data_, static_cast<size_t>(layout().chunk_bytes), allocate());
  return true;
}

bool FallbackGrid::read_overlap(const Overlap& overlap, ReadContext& context) const {
  context.marks.set(kFallback);
  return Grid::read_overlap(overlap, context);
}

bool FallbackGrid::decode(uint64_t number, const std::function<uint8_t*()>& allocate,
                          ReadContext& /*context*/) const {
  decode_(position_of(number), {allocate(), static_cast<size_t>(layout().chunk_bytes)});
  return true;
}

}  // namespace turboloader
