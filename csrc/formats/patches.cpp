#include "formats/patches.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/strided_copy.h"

namespace turboloader {
namespace {

// A Walk is one axis of a copy. It may go backwards through the source.
struct Walk {
  uint64_t count;
  ptrdiff_t from;
  ptrdiff_t to;
};

// With the size and the direction known, the compiler reverses a vector at a time.
template <size_t kBytes>
void copy_line(const Walk& walk, const uint8_t* __restrict from, uint8_t* __restrict to) {
  constexpr auto kStep = static_cast<ptrdiff_t>(kBytes);
  const auto copy = [=, count = static_cast<ptrdiff_t>(walk.count)](auto step) {
    for (ptrdiff_t i = 0; i < count; ++i) std::memcpy(to + i * kStep, from + i * step, kBytes);
  };
  if (walk.from == kStep) {
    std::memcpy(to, from, walk.count * kBytes);
  } else if (walk.from == -kStep) {
    copy(std::integral_constant<ptrdiff_t, -kStep>());
  } else {
    copy(walk.from);
  }
}

template <size_t kBytes>
void copy_along(const Walk* walk, const Walk* last, const uint8_t* from, uint8_t* to) {
  if (walk == last) return copy_line<kBytes>(*walk, from, to);
  for (ptrdiff_t i = 0; i < static_cast<ptrdiff_t>(walk->count); ++i) {
    copy_along<kBytes>(walk + 1, last, from + i * walk->from, to + i * walk->to);
  }
}

void copy_items(size_t item, const std::vector<Walk>& walks, const uint8_t* from, uint8_t* to) {
  constexpr std::array kCopies{copy_along<1>, copy_along<2>, copy_along<4>, copy_along<8>,
                               copy_along<16>};
  kCopies.at(__builtin_ctzll(item))(walks.data(), &walks.back(), from, to);
}

}  // namespace

std::vector<PatchSampler::Axis> PatchSampler::draw(uint64_t index, Key key) const {
  const Volume& volume = volumes.at(index / per_volume);
  Draws draws(key.with("patch"));
  std::optional<uint64_t> voxel;
  if (draws.uniform() < foreground && !volume.classes.empty()) {
    const Shape& voxels = volume.classes[draws.below(volume.classes.size())];
    voxel = voxels.at(draws.below(voxels.size()));
  }
  std::vector<Axis> axes(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    const auto side = static_cast<int64_t>(shape[axis]);
    const int64_t spare = static_cast<int64_t>(volume.shape[axis]) - side;
    int64_t start =
        spare / 2;  // A short volume is centred, with the odd voxel of the pad after it.
    if (spare >= 0 && voxel) {
      const auto middle = static_cast<int64_t>(*voxel % volume.shape[axis]);
      start = std::clamp<int64_t>(middle - side / 2, 0, spare);
    } else if (spare >= 0) {
      start = static_cast<int64_t>(draws.below(spare + 1));
    }
    if (voxel) *voxel /= volume.shape[axis];
    axes[axis] = {axis, start, false};
  }
  for (const size_t axis : flips) axes.at(axis).is_reversed = draws.below(2) == 1;
  for (uint64_t left = turn ? draws.below(4) : 0; left > 0 && turn; --left) {  // As numpy.rot90.
    axes.at(turn->second).is_reversed ^= true;
    std::swap(axes.at(turn->first), axes[turn->second]);
  }
  return axes;
}

ArraySpec Patches::spec_of(uint64_t index) const {
  std::optional<ArraySpec> spec = volumes_->spec_ahead(index / sampler_->per_volume);
  const Shape& sides = sampler_->shape;
  if (!spec || spec->shape.size() < sides.size()) throw std::logic_error("these are no volumes");
  std::copy_backward(sides.begin(), sides.end(), spec->shape.end());
  return std::move(*spec);
}

void Patches::assemble(uint64_t index, const Box* part, const Allocate& allocate,
                       ReadContext& context) const {
  ArraySpec spec = spec_of(index);
  const Box wanted = box_or_whole(part, spec.shape);
  spec.shape = wanted.shape;
  uint8_t* out = allocate(spec);
  const size_t item = size_of(spec.dtype);
  const Shape strides = c_strides(spec.shape, item);
  const uint64_t volume = index / sampler_->per_volume;
  const std::vector<PatchSampler::Axis> axes = sampler_->draw(index, context.sample_key);
  const size_t leading = spec.shape.size() - axes.size();

  // This finds the stored box, and how far into the result it begins.
  Box box = wanted;
  uint64_t inset = 0;
  bool is_as_stored = true;
  for (size_t n = 0; n < axes.size(); ++n) {
    const auto [stored, start, is_reversed] = axes[n];
    const auto length = static_cast<int64_t>(wanted.shape[leading + n]);
    const auto offset = static_cast<int64_t>(wanted.start[leading + n]);
    const auto side = static_cast<int64_t>(sampler_->shape[n]);
    const auto extent = static_cast<int64_t>(sampler_->volumes[volume].shape[stored]);
    const int64_t first = start + (is_reversed ? side - offset - length : offset);
    const int64_t begin = std::clamp<int64_t>(first, 0, extent);
    const int64_t end = std::clamp<int64_t>(first + length, begin, extent);
    box.start[leading + stored] = begin;
    box.shape[leading + stored] = end - begin;
    inset += (is_reversed ? first + length - end : begin - first) * strides[leading + n];
    is_as_stored &= stored == n && !is_reversed && end - begin == length;
  }
  if (is_as_stored) return volumes_->read(volume, &box, out, context);
  if (pad_ && product(box.shape) < product(spec.shape)) pad_->fill(spec, out);
  if (product(box.shape) == 0) return;

  BorrowedScratch memory(context);
  uint8_t* items = memory->reserve(static_cast<size_t>(product(box.shape, item)));
  volumes_->read(volume, &box, items, context);
  const Shape stored_strides = c_strides(box.shape, item);
  std::vector<Walk> walks;
  for (size_t axis = 0; axis < spec.shape.size(); ++axis) {
    const size_t stored = axis < leading ? axis : leading + axes[axis - leading].stored;
    Walk& walk =
        walks.emplace_back(Walk{box.shape[stored], static_cast<ptrdiff_t>(stored_strides[stored]),
                                static_cast<ptrdiff_t>(strides[axis])});
    if (axis >= leading && axes[axis - leading].is_reversed) {
      items += (walk.count - 1) * stored_strides[stored];
      walk.from = -walk.from;
    }
  }
  copy_items(item, walks, items, out + inset);
}

}  // namespace turboloader
