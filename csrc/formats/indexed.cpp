#include "formats/indexed.h"

#include <algorithm>
#include <numeric>
#include <string>

#include "base/strided_copy.h"

namespace turboloader {
namespace {

constexpr size_t kMaxReads = 256;

Shape positions_in(const Indexed::Slice& slice, int64_t extent) {
  const bool ascends = slice.step > 0;
  const auto bound = [&](std::optional<int64_t> given, bool is_low) {
    if (!given) return (is_low ? 0 : extent) - (ascends ? 0 : 1);
    const int64_t at = *given < 0 ? *given + extent : *given;
    return ascends ? std::clamp<int64_t>(at, 0, extent) : std::clamp<int64_t>(at, -1, extent - 1);
  };
  Shape positions;
  const int64_t stop = bound(slice.stop, !ascends);
  for (int64_t at = bound(slice.start, ascends); ascends ? at < stop : at > stop; at += slice.step)
    positions.push_back(at);
  return positions;
}

// A Piece is a stretch of one stored axis that is read at once, for some of the picked positions.
struct Piece {
  size_t first;  // These two count the picked positions.
  size_t count;
  uint64_t begin;
  uint64_t length;
  bool is_run;  // It holds just those positions, in order.
};

std::vector<Piece> runs_in(const Shape& positions) {
  std::vector<Piece> runs;
  for (size_t n = 0; n < positions.size(); ++n) {
    if (n == 0 || positions[n] != positions[n - 1] + 1)
      runs.push_back({n, 0, positions[n], 0, true});
    runs.back().length = ++runs.back().count;
  }
  return runs;
}

// Splits each axis into its runs. From the axis on that would take too many reads, it takes all
// that lies between the positions instead.
std::vector<std::vector<Piece>> pieces_of(const std::vector<Shape>& picked) {
  std::vector<std::vector<Piece>> pieces;
  size_t reads = 1;
  for (const Shape& positions : picked) {
    std::vector<Piece>& own = pieces.emplace_back(runs_in(positions));
    if (reads * own.size() > kMaxReads) {
      const auto [low, high] = std::minmax_element(positions.begin(), positions.end());
      own = {{0, positions.size(), *low, *high - *low + 1, false}};
    }
    reads *= own.size();
  }
  return pieces;
}

// Calls `use` with each way of taking one piece from every axis.
template <class Use>
void each_block(const std::vector<std::vector<Piece>>& pieces, std::vector<Piece>& block,
                const Use& use) {
  if (block.size() == pieces.size()) {
    Box box;
    for (const Piece& piece : block) {
      box.start.push_back(piece.begin);
      box.shape.push_back(piece.length);
    }
    use(box);
    return;
  }
  for (const Piece& piece : pieces[block.size()]) {
    block.push_back(piece);
    each_block(pieces, block, use);
    block.pop_back();
  }
}

// Moves the picked items of a block that has been read to their places in the result.
struct Scatter {
  const std::vector<Shape>& picked;
  const std::vector<Piece>& block;
  Shape from_strides;
  const Shape& to_strides;

  void run(size_t axis, const uint8_t* from, uint8_t* to) const {
    const Piece& piece = block[axis];
    const bool is_last = axis + 1 == block.size();
    const size_t step = is_last && piece.is_run ? piece.count : 1;
    for (size_t n = piece.first; n < piece.first + piece.count; n += step) {
      const uint8_t* item = from + (picked[axis][n] - piece.begin) * from_strides[axis];
      if (is_last) {
        copy_bytes(item, step * to_strides[axis], to + n * to_strides[axis]);
      } else {
        run(axis + 1, item, to + n * to_strides[axis]);
      }
    }
  }
};

// Returns whether a block is one stretch of the result's memory.
bool is_contiguous(const std::vector<Piece>& block, const std::vector<Shape>& picked) {
  bool has_several = false;
  for (size_t axis = 0; axis < block.size(); ++axis) {
    if (!block[axis].is_run || (has_several && block[axis].count != picked[axis].size()))
      return false;
    has_several |= block[axis].count > 1;
  }
  return true;
}

}  // namespace

std::pair<std::vector<Shape>, Shape> Indexed::resolve(const Shape& stored, const Box* part) const {
  const auto out_of_range = [&] {
    return DataError("the selection does not fit the shape " + to_string(stored));
  };
  if (indices_.size() > stored.size()) throw out_of_range();
  std::vector<Shape> picked;
  Shape shape;
  for (size_t axis = 0; axis < stored.size(); ++axis) {
    const auto extent = static_cast<int64_t>(stored[axis]);
    const Index index = axis < indices_.size() ? indices_[axis] : Slice{};
    const auto* single = std::get_if<int64_t>(&index);
    const auto* slice = std::get_if<Slice>(&index);
    Shape positions = single != nullptr  ? Shape(1, *single + (*single < 0 ? extent : 0))
                      : slice != nullptr ? positions_in(*slice, extent)
                                         : std::get<Shape>(index);
    if (std::any_of(positions.begin(), positions.end(),
                    [&](uint64_t at) { return at >= stored[axis]; }))
      throw out_of_range();
    if (single == nullptr && part != nullptr) {
      const auto first = positions.begin() + static_cast<ptrdiff_t>(part->start[shape.size()]);
      positions = Shape(first, first + static_cast<ptrdiff_t>(part->shape[shape.size()]));
    }
    if (single == nullptr) shape.push_back(positions.size());
    picked.push_back(std::move(positions));
  }
  return {std::move(picked), std::move(shape)};
}

std::optional<ArraySpec> Indexed::spec_ahead(uint64_t index) const {
  std::optional<ArraySpec> spec = reader_->spec_ahead(index);
  if (spec) spec->shape = resolve(spec->shape, nullptr).second;
  return spec;
}

void Indexed::read_ahead(uint64_t index, ReadContext& context) const {
  const std::optional<ArraySpec> spec = reader_->spec_ahead(index);
  if (!spec) return reader_->read_ahead(index, context);
  std::vector<Piece> block;
  each_block(pieces_of(resolve(spec->shape, nullptr).first), block,
             [&](const Box& box) { reader_->read_part_ahead(index, box, context); });
}

void Indexed::assemble(uint64_t index, const Box* part, const Allocate& allocate,
                       ReadContext& context) const {
  const OpenSample sample(*reader_, index, context);
  const DType dtype = sample.spec().dtype;
  const auto resolved = resolve(sample.spec().shape, part);
  const std::vector<Shape>& picked = resolved.first;
  uint8_t* const out = allocate({dtype, resolved.second});
  Shape extents;
  for (const Shape& positions : picked) extents.push_back(positions.size());
  const Shape strides = c_strides(extents, size_of(dtype));

  BorrowedScratch memory(context);
  std::vector<Piece> block;
  each_block(pieces_of(picked), block, [&](const Box& box) {
    if (is_contiguous(block, picked)) {
      uint8_t* place = out;
      for (size_t axis = 0; axis < block.size(); ++axis) place += block[axis].first * strides[axis];
      sample.read(&box, place);
      return;
    }
    uint8_t* const items = memory->reserve(
        checked_size("selection", product(box.shape, size_of(dtype)), context.max_stored_bytes()));
    sample.read(&box, items);
    Scatter{picked, block, c_strides(box.shape, size_of(dtype)), strides}.run(0, items, out);
  });
}

}  // namespace turboloader
