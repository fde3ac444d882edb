#include "fields/image_field.h"

#include <algorithm>
#include <climits>
#include <numeric>

#include "base/strided_copy.h"
#include "codecs/image/color.h"
#include "formats/assembled.h"

namespace turboloader {
namespace {

Shape shape_of(int height, int width, int channels) {
  return {static_cast<uint64_t>(height), static_cast<uint64_t>(width),
          static_cast<uint64_t>(channels)};
}

void make_view(Workspace& workspace, const Field::Allocate& allocate) {
  workspace.charge(kDecode);
  workspace.views.make_next(allocate);
  workspace.charge(kTransform);
}

const gpu::SampleCommands& pack_view(Workspace& workspace) {
  workspace.charge(kDecode);
  return workspace.views.pack_next(workspace);
}

}  // namespace

void NextViewField::pack(uint64_t /*index*/, Key /*key*/, Workspace& workspace,
                         const AddCommands& add) const {
  add(pack_view(workspace), 0, 0);
}

void NextViewField::load(uint64_t /*index*/, Key /*key*/, Workspace& workspace,
                         const Allocate& allocate) const {
  make_view(workspace, allocate);
}

PixelField::PixelField(Pipelines pipelines, std::shared_ptr<SampleCache> cache, bool may_stay_coded,
                       bool has_frames)
    : pipelines_(std::move(pipelines)),
      cache_(has_frames ? nullptr : std::move(cache)),
      may_stay_coded_(may_stay_coded),
      has_frames_(has_frames) {
  if (!cache_) return;
  const Pipeline& first = pipelines_.at(0);  // All views begin alike.
  const auto count = static_cast<ptrdiff_t>(first.leading_fixed_steps());
  fixed_ = {{{first.steps.begin(), first.steps.begin() + count},
             DType::kFloat32,
             Layout::kInterleaved,
             0,
             first.masks}};
  rest_ = pipelines_;
  for (Pipeline& each : rest_) each.steps.erase(each.steps.begin(), each.steps.begin() + count);
}

Wanted PixelField::plan_views(const ImageInfo& image, const PlanInput& input, Workspace& workspace,
                              int max_reduction) const {
  Wanted wanted =
      workspace.views.plan(pipelines_, image, input, workspace.max_stored_bytes(), max_reduction);
  wanted.may_stay_coded = may_stay_coded_ && int64_t{wanted.region.width} * wanted.region.height <=
                                                 gpu::Packer::kMaxJpegPixels;
  return wanted;
}

void PixelField::read_for_views(uint64_t index, uint64_t frame, const PlanInput& input,
                                Workspace& workspace) const {
  workspace.views.take(
      read(index, frame, workspace, [&](const ImageInfo& image, int max_reduction) {
        return plan_views(image, input, workspace, max_reduction);
      }));
}

// If it gives null, the views are ready as they are without a cache. So they are if the whole image
// cannot be had: the sample is bad only if the part that its crop needs is.
const SampleCache::Entry* PixelField::read_and_keep(uint64_t index, const PlanInput& input,
                                                    Workspace& workspace) const {
  Views& views = workspace.views;
  const uint64_t max_bytes = workspace.max_stored_bytes();
  std::unique_ptr<SampleCache::Entry> entry;
  try {
    views.take(read(index, 0, workspace, [&](const ImageInfo& image, int /*max_reduction*/) {
      pipelines_.front().plan(image, input, max_bytes);  // It may refuse the image.
      const Plan fixed = fixed_.front().plan(image, {}, max_bytes);
      entry = nullptr;
      entry = cache_->reserve(fixed.output().bytes());
      if (!entry) return plan_views(image, input, workspace, 1);
      entry->image =
          fixed.mask_type ? ImageInfo{fixed.output().size, 1, *fixed.mask_type} : fixed.output();
      entry->decoded_size = image.size;
      return views.plan(fixed_, image, {}, max_bytes);
    }));
  } catch (const DataError&) {
    read_for_views(index, 0, input, workspace);
    return nullptr;
  }
  if (!entry) return nullptr;
  workspace.charge(kDecode);
  views.make_next([&](const ArraySpec& /*spec*/) { return entry->data.get(); });
  workspace.charge(kTransform);
  return cache_->add(index, std::move(entry));
}

void PixelField::prepare_views(uint64_t index, const PlanInput& input, Workspace& workspace) const {
  const SampleCache::Entry* held = cache_ ? cache_->find(index) : nullptr;
  workspace.count_cache_lookup(held != nullptr);
  if (!cache_) {
    read_for_views(index, 0, input, workspace);
  } else if (held == nullptr) {
    held = read_and_keep(index, input, workspace);
  }
  if (held != nullptr) {
    const Wanted wanted =
        workspace.views.plan(rest_, held->image, input, workspace.max_stored_bytes());
    workspace.views.take(ImageView::packed(held->image, held->data.get()).crop(wanted.region));
    workspace.decoded_size = held->decoded_size;
  } else {
    workspace.decoded_size = workspace.views.image_size();
  }
}

template <class Use>
void PixelField::each_frame(uint64_t index, Key key, Workspace& workspace, const Use& use) const {
  if (!has_frames_) {
    prepare_views(index, {key}, workspace);
    return use(0, 0);
  }
  const uint64_t frames = count_frames(index, workspace);
  if (frames == 0) throw DataError("it has no frames");
  workspace.count_cache_lookup(false);
  for (uint64_t frame = 0; frame < frames; ++frame) {
    read_for_views(index, frame, {key}, workspace);
    const Size size = workspace.views.image_size();
    if (frame > 0 && !(size == workspace.decoded_size)) {
      throw DataError("its frames have " + to_string(workspace.decoded_size) + " and " +
                      to_string(size) + " pixels, and need one size to share a transform");
    }
    workspace.decoded_size = size;
    use(frame, frames);
  }
}

void PixelField::load(uint64_t index, Key key, Workspace& workspace,
                      const Allocate& allocate) const {
  uint8_t* out = nullptr;
  ArraySpec first;
  each_frame(index, key, workspace, [&](uint64_t number, uint64_t frames) {
    if (frames == 0) return make_view(workspace, allocate);
    make_view(workspace, [&](const ArraySpec& spec) {
      if (number == 0) {
        ArraySpec all = first = spec;
        all.shape.insert(all.shape.begin(), frames);
        checked_size("series of frames", all.bytes(), workspace.max_stored_bytes());
        out = allocate(all);
      }
      if (!(spec == first)) throw DataError("its frames differ in their type or their channels");
      return out + number * spec.bytes();
    });
  });
}

void PixelField::pack(uint64_t index, Key key, Workspace& workspace, const AddCommands& add) const {
  each_frame(index, key, workspace,
             [&](uint64_t number, uint64_t frames) { add(pack_view(workspace), number, frames); });
}

void JointPixelField::prepare_views(uint64_t index, Key key, Workspace& workspace) const {
  std::vector<Tile> tiles = joint_->tiles(index, key, workspace.mosaic_attempt);
  joint_->read_boxes(tiles, workspace);
  joint_->compose(tiles, after_, key, workspace, [&](size_t n) {
    pixels_->prepare_views(tiles[n].index, tiles[n].input, workspace);
    workspace.align(n);
  });
  workspace.decoded_size = workspace.image_sizes.front();
}

void JointPixelField::load(uint64_t index, Key key, Workspace& workspace,
                           const Allocate& allocate) const {
  prepare_views(index, key, workspace);
  make_view(workspace, allocate);
}

void JointPixelField::pack(uint64_t index, Key key, Workspace& workspace,
                           const AddCommands& add) const {
  prepare_views(index, key, workspace);
  add(pack_view(workspace), 0, 0);
}

Picture ImageField::read(uint64_t index, uint64_t frame, Workspace& workspace,
                         const ChooseRegion& choose) const {
  const Frame encoded = reader_->view_frame(index, frame, workspace);
  const auto decode = [&] {
    return workspace.images.read(encoded.value.bytes(), options_,
                                 [&](const ImageInfo& image, int most) {
                                   Wanted wanted = choose(image, most);
                                   wanted.may_stay_coded &= !encoded.padding;
                                   return wanted;
                                 });
  };
  const Picture picture = encoded.row ? in_row(*encoded.row, decode) : decode();
  if (workspace.images.used_fallback()) workspace.marks.set(kFallback);
  if (workspace.images.used_cache()) workspace.marks.set(kIndexed);
  if (!encoded.padding) return picture;

  const ImageInfo region = std::get<ImageView>(picture);
  uint8_t* const pixels = workspace.pixels.reserve(region.bytes());
  Pad({{DType::kFloat64, {}}, reinterpret_cast<const uint8_t*>(&*encoded.padding)})
      .fill({region.dtype, {region.pixels() * region.channels}}, pixels);
  return ImageView::packed(region, pixels);
}

uint64_t ArrayImageField::count_frames(uint64_t index, Workspace& workspace) const {
  workspace.series = open(index, workspace);
  const Shape& shape = workspace.series.spec.shape;
  return shape.empty() ? 0 : shape.front();
}

// The result has no data if the sample can be read in parts.
ArrayView ArrayImageField::open(uint64_t index, Workspace& workspace) const {
  std::optional<ArraySpec> ahead = reader_->spec_ahead(index);
  return ahead ? ArrayView{std::move(*ahead), nullptr} : reader_->view(index, workspace);
}

// Reorders the height, width and channel of something to go with a stored array's axes.
Shape ArrayImageField::as_stored(Shape hwc, size_t rank) const {
  if (is_transposed_) std::swap(hwc[0], hwc[1]);
  hwc.resize(rank);
  if (rank == 3 && layout_ == Layout::kPlanar) std::rotate(hwc.begin(), hwc.end() - 1, hwc.end());
  return hwc;
}

ImageInfo ArrayImageField::stored_info(const ArraySpec& spec) const {
  Shape hwc = spec.shape;
  if (hwc.size() == 3 && layout_ == Layout::kPlanar)
    std::rotate(hwc.begin(), hwc.begin() + 1, hwc.end());
  if (hwc.size() == 2) hwc.push_back(1);
  const auto is_unfit = [](uint64_t extent) { return extent == 0 || extent > INT_MAX / 8; };
  const FieldKind kind = kind_of(mode_);
  if (hwc.size() != 3 || std::any_of(hwc.begin(), hwc.end(), is_unfit) ||
      !kind.accepts(spec.dtype, hwc[2])) {
    throw DataError(std::string("expected ") + kind.noun + ", found " + info_of(spec.dtype).name +
                    " of shape " + to_string(spec.shape));
  }
  if (is_transposed_) std::swap(hwc[0], hwc[1]);
  if (is_color(mode_) && (spec.dtype != DType::kUint8 || hwc[2] == 2 || hwc[2] > 4)) {
    throw DataError("a mode needs uint8 and 1, 3 or 4 channels, but the shape is " +
                    to_string(spec.shape));
  }
  return {
      {static_cast<int>(hwc[1]), static_cast<int>(hwc[0])}, static_cast<int>(hwc[2]), spec.dtype};
}

Picture ArrayImageField::read(uint64_t index, uint64_t frame, Workspace& workspace,
                              const ChooseRegion& choose) const {
  ArrayView stored = has_frames() ? workspace.series : open(index, workspace);
  const bool ahead = stored.data == nullptr;
  if (has_frames()) {
    stored.spec.shape.erase(stored.spec.shape.begin());
    if (!ahead) stored.data += frame * stored.spec.bytes();
  }
  ImageInfo info = stored_info(stored.spec);
  ImageInfo converted = info;
  if (is_color(mode_)) converted.channels = static_cast<int>(mode_);
  converted.has_alpha = mode_ == ColorMode::kRgba;
  const Rect rect = choose(converted, 1).region;

  const size_t rank = stored.spec.shape.size();
  const size_t item = size_of(info.dtype);
  const Shape hwc = shape_of(rect.height, rect.width, info.channels);
  const Box box{as_stored(shape_of(rect.top, rect.left, 0), rank), as_stored(hwc, rank)};
  const size_t bytes = checked_size("image", product(hwc, item), workspace.max_bytes);
  Box in_sample = box;
  if (has_frames()) {
    in_sample.start.insert(in_sample.start.begin(), frame);
    in_sample.shape.insert(in_sample.shape.begin(), 1);
  }
  uint8_t* pixels = workspace.pixels.reserve(bytes);
  const bool is_as_wanted = layout_ == Layout::kInterleaved && !is_transposed_ && !is_color(mode_);
  if (has_frames() && !ahead && is_as_wanted && item == 1)
    return ImageView::packed(info, stored.data).crop(rect);
  info.size = rect.size();
  if (ahead && layout_ == Layout::kPlanar && !is_transposed_ &&
      converted.channels == info.channels) {
    reader_->read(index, &in_sample, pixels, workspace);
    info.has_alpha = converted.has_alpha;
    return ImageView::planar(info, pixels);
  }
  const auto interleave = [&](const uint8_t* from, const Shape& strides) {
    copy_array(box.shape, item, from, strides, pixels, as_stored(c_strides(hwc, item), rank));
  };
  if (!ahead) {
    const Shape strides = c_strides(stored.spec.shape, item);
    const uint64_t corner =
        std::inner_product(strides.begin(), strides.end(), box.start.begin(), uint64_t{0});
    interleave(stored.data + corner, strides);
  } else if (!is_transposed_ && (info.channels == 1 || layout_ == Layout::kInterleaved)) {
    reader_->read(index, &in_sample, pixels, workspace);
  } else {
    uint8_t* planes = workspace.planes.reserve(bytes);
    reader_->read(index, &in_sample, planes, workspace);
    interleave(planes, c_strides(box.shape, item));
  }
  const ImageView region = ImageView::packed(info, pixels);
  return is_color(mode_) ? convert_color(region, mode_, workspace.planes) : region;
}

}  // namespace turboloader
