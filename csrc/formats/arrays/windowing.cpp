#include "formats/arrays/windowing.h"

#include <algorithm>

namespace turboloader {

Windowing::Windowing(std::vector<std::shared_ptr<const Grid>> grids, WindowGrid windows)
    : grids_(std::move(grids)), windows_(std::move(windows)) {
  const auto require = [](bool holds) {
    if (!holds) throw std::invalid_argument("the windows do not fit the arrays");
  };
  spec_ = {grids_.at(0)->dtype(), grids_[0]->shape()};
  Shape& shape = spec_.shape;
  const size_t axes = windows_.window.size();
  require(axes <= shape.size() && windows_.stride.size() == axes &&
          windows_.counts.size() == axes &&
          (axes > 0 || (grids_.size() == 1 && !windows_.single_rows)));
  if (axes == 0) return;

  for (const auto& grid : grids_) {
    const Shape& own = grid->shape();
    require(grid->dtype() == spec_.dtype && own.size() == shape.size() &&
            std::equal(own.begin() + 1, own.end(), shape.begin() + 1));
    rows_.add(own[0]);
  }
  shape[0] = rows_.total() - std::min(windows_.first_row, rows_.total());
  for (size_t axis = 0; axis < axes; ++axis) {
    require(size() == 0 ||
            (windows_.counts[axis] - 1) * windows_.stride[axis] + windows_.window[axis] <=
                shape[axis]);
    shape[axis] = windows_.window[axis];
  }
  if (windows_.single_rows) shape.erase(shape.begin());
}

ArrayView Windowing::view(uint64_t index, ReadContext& context) const {
  uint8_t* out = context.value.reserve(checked_size("sample", spec_.bytes(), context.max_bytes));
  read(index, nullptr, out, context);
  return {spec_, out};
}

template <class Use>
void Windowing::each_box(uint64_t index, const Box* part, const Use& use) const {
  const size_t hidden = windows_.single_rows ? 1 : 0;
  const size_t rank = spec_.shape.size() + hidden;
  std::array<uint64_t, kMaxRank> start;   // NOLINT: only `rank` items are used
  std::array<uint64_t, kMaxRank> extent;  // NOLINT
  for (size_t axis = rank; axis-- > 0;) {
    const bool is_cropped = part != nullptr && axis >= hidden;
    start[axis] = is_cropped ? part->start[axis - hidden] : 0;
    extent[axis] = axis < hidden ? 1 : (is_cropped ? part->shape : spec_.shape)[axis - hidden];
    if (axis == 0 && !windows_.window.empty()) {
      start[0] += windows_.first_row + index * windows_.stride[0];
    } else if (axis < windows_.window.size()) {
      start[axis] += index % windows_.counts[axis] * windows_.stride[axis];
      index /= windows_.counts[axis];
    }
  }
  if (grids_.size() == 1) {
    use(*grids_[0], start.data(), extent.data(), 0);
    return;
  }

  const uint64_t row_bytes = product({&extent[1], extent.data() + rank}, size_of(spec_.dtype));
  uint64_t done = 0;
  for (uint64_t row = start[0], end = row + extent[0]; row < end; row += extent[0]) {
    const Partition::Position place = rows_.find(row);
    const Grid& grid = *grids_.at(place.part);
    start[0] = place.offset;
    extent[0] = std::min(end - row, grid.shape()[0] - place.offset);
    at_place([&] { return "in file " + std::to_string(place.part + 1) + " of the source"; },
             [&] { use(grid, start.data(), extent.data(), done); });
    done += extent[0] * row_bytes;
  }
}

void Windowing::read(uint64_t index, const Box* part, uint8_t* out, ReadContext& context) const {
  each_box(index, part,
           [&](const Grid& grid, const uint64_t* start, const uint64_t* extent, uint64_t done) {
             grid.read(start, extent, windows_.reuse, out + done, context);
           });
}

std::optional<ArraySpec> Windowing::gather_spec() const {
  const auto is_at_hand = [](const auto& grid) { return grid->is_local_and_native(); };
  return std::all_of(grids_.begin(), grids_.end(), is_at_hand) ? std::optional(spec_)
                                                               : std::nullopt;
}

void Windowing::gather(SampleList samples, size_t bytes, uint8_t* out, ReadContext& context) const {
  const bool are_rows = windows_.single_rows && windows_.window.size() == 1 && grids_.size() == 1;
  if (are_rows &&
      grids_[0]->gather_rows(samples, windows_.first_row, windows_.stride[0], out, context)) {
    return;
  }
  for (const uint64_t index : samples) prefetch(index, context);
  if (!are_rows || windows_.stride[0] != 1)
    return ColumnReader::gather(samples, bytes, out, context);

  // Rows that follow each other take one read.
  std::array<uint64_t, kMaxRank> start;   // NOLINT: only as many items as there are axes are used
  std::array<uint64_t, kMaxRank> extent;  // NOLINT
  std::fill_n(start.begin(), spec_.shape.size() + 1, 0);
  std::copy(spec_.shape.begin(), spec_.shape.end(), extent.begin() + 1);
  for (const uint64_t* first = samples.begin(); first != samples.end(); first += extent[0]) {
    extent[0] = 1;
    while (first + extent[0] != samples.end() && first[extent[0]] == *first + extent[0])
      ++extent[0];
    start[0] = windows_.first_row + *first;
    grids_[0]->read(start.data(), extent.data(), windows_.reuse, out, context);
    out += extent[0] * bytes;
  }
}

// A crop is drawn later. Of a large sample it may be little, so then the workers are left to read.
void Windowing::read_ahead(uint64_t index, ReadContext& context) const {
  constexpr uint64_t kLargeBytes = uint64_t{64} << 20;
  if (spec_.bytes() > kLargeBytes) return;
  read_box_ahead(index, nullptr, context);
}

void Windowing::read_box_ahead(uint64_t index, const Box* part, ReadContext& context) const {
  each_box(index, part,
           [&](const Grid& grid, const uint64_t* start, const uint64_t* extent, uint64_t) {
             grid.read_ahead(start, extent, context);
           });
}

void Windowing::prefetch(uint64_t index, ReadContext& context) const {
  if (windows_.single_rows && grids_.size() == 1)
    grids_[0]->prefetch(windows_.first_row + index, context);
}

}  // namespace turboloader
