#include "fields/object_fields.h"

#include <algorithm>
#include <string>

#include "codecs/segmentation.h"

namespace turboloader {
namespace {

std::vector<Tile> annotated_tiles(const JointPipeline& joint, uint64_t index, Key key,
                                  Workspace& workspace) {
  std::vector<Tile> tiles = joint.tiles(index, key, workspace.mosaic_attempt);
  joint.measure(tiles, workspace);
  joint.read_boxes(tiles, workspace);
  return tiles;
}

// Returns the objects that are left, in order, given how many items each tile has stored.
std::vector<ObjectId> remaining(bool has_boxes, const std::vector<Tile>& tiles,
                                const std::vector<uint64_t>& counts, const Annotations& result) {
  std::vector<ObjectId> ids;
  for (size_t n = 0; n < tiles.size(); ++n) {
    const size_t boxes = tiles[n].input.annotations.boxes.size();
    tiles[n].blaming([&] {
      if (!has_boxes || counts[n] == boxes) return;
      throw DataError("it has " + std::to_string(counts[n]) + " item(s), but there are " +
                      std::to_string(boxes) + " box(es)");
    });
    for (size_t row = 0; row < counts[n] && !has_boxes; ++row) ids.push_back({n, row});
  }
  if (has_boxes) {
    for (const BoundingBox& box : result.boxes) ids.push_back(box.id);
  }
  return ids;
}

// Returns the spec of the tiles' arrays laid end to end, but with no rows. An empty array may be of
// any shape, since a list without items has none.
ArraySpec common_spec(const std::vector<Array>& arrays) {
  const auto without_rows = [](ArraySpec spec) {
    spec.shape.front() = 0;
    return spec;
  };
  std::optional<ArraySpec> common;
  for (const Array& array : arrays) {
    if (array.spec.shape.front() == 0) continue;
    if (common && !(without_rows(array.spec) == *common)) {
      throw DataError("the samples of a mosaic have items of different shapes or types");
    }
    common = without_rows(array.spec);
  }
  return common.value_or(arrays.front().spec);
}

void extract_bit(const uint8_t* __restrict bits, size_t count, unsigned bit,
                 uint8_t* __restrict out) {
  const auto wanted = static_cast<uint8_t>(1U << bit);
  for (size_t i = 0; i < count; ++i) out[i] = (bits[i] & wanted) != 0 ? 1 : 0;
}

}  // namespace

void BoxesField::load(uint64_t index, Key key, Workspace& workspace,
                      const Allocate& allocate) const {
  const Plan plan = joint_->follow(annotated_tiles(*joint_, index, key, workspace), key, workspace);
  const std::vector<BoundingBox>& boxes = plan.annotations.boxes;
  auto* out = reinterpret_cast<float*>(allocate({DType::kFloat32, {boxes.size(), 4}}));
  for (const BoundingBox& box : boxes) {
    for (const double value : to_format(format_, box.bounds)) *out++ = static_cast<float>(value);
  }
  workspace.charge(kTransform);
}

void BoxesField::read_ahead(uint64_t index, ReadContext& context) const {
  if (joint_->boxes) joint_->boxes->read_ahead(index, context);
}

// Returns values of shape (objects, points, 2 or 3), or (points, 2 or 3).
Array KeypointsField::read(uint64_t index, ReadContext& context) const {
  Array table = stored_.read(index, context);
  Shape& shape = table.spec.shape;
  const uint64_t count = product(shape);
  if (const uint64_t each = product(options_.shape); !options_.shape.empty() && count % each == 0) {
    shape = options_.shape;
    shape.insert(shape.begin(), count / each);
  } else if (count == 0 && shape.size() < 2) {
    shape = {0, 2};
  } else if (!options_.shape.empty() || shape.size() < 2 || shape.size() > 3 || shape.back() < 2 ||
             shape.back() > 3) {
    throw DataError("expected keypoints of shape " +
                    (options_.shape.empty() ? "(points, 2 or 3)" : to_string(options_.shape)) +
                    ", or such for each object, found " + to_string(shape));
  }
  const uint64_t points = shape[shape.size() - 2];
  if (count > 0 && !options_.flip_order.empty() && options_.flip_order.size() != points) {
    throw DataError("flip lists " + std::to_string(options_.flip_order.size()) +
                    " points, but there are " + std::to_string(points));
  }
  return table;
}

void KeypointsField::load(uint64_t index, Key key, Workspace& workspace,
                          const Allocate& allocate) const {
  std::vector<Tile> tiles = annotated_tiles(*joint_, index, key, workspace);
  std::vector<Array> tables;
  std::vector<uint64_t> counts;
  std::vector<size_t> first_points;
  std::vector<double> visibilities;
  for (Tile& tile : tiles) {
    const auto& [spec, data] =
        tables.emplace_back(tile.blaming([&] { return read(tile.index, workspace); }));
    counts.push_back(spec.shape.front());
    first_points.push_back(visibilities.size());
    tile.input.annotations.has_normalized_points = stored_.is_normalized;
    const auto* values = reinterpret_cast<const double*>(data.get());
    for (uint64_t at = 0; at < product(spec.shape); at += spec.shape.back()) {
      tile.input.annotations.points.push_back({values[at], values[at + 1]});
      visibilities.push_back(values[at + spec.shape.back() - 1]);
    }
  }
  Shape shape = common_spec(tables).shape;
  const bool has_objects = shape.size() == 3;
  const Annotations result = joint_->follow(tiles, key, workspace).annotations;
  const std::vector<ObjectId> ids =
      remaining(joint_->boxes && (has_objects || options_.is_point_per_box), tiles, counts, result);
  shape.front() = ids.size();

  auto* out = reinterpret_cast<float*>(allocate({DType::kFloat32, shape}));
  const size_t points = has_objects ? shape[1] : 1;
  for (const auto [tile, row] : ids) {
    // The flip reorders the points of an object, or else all those of the sample.
    const size_t group = first_points[tile] + (has_objects ? row * points : 0);
    for (size_t n = 0; n < points; ++n) {
      const size_t own = has_objects ? n : row;
      const bool swaps = result.points[group].is_mirrored && !options_.flip_order.empty();
      const size_t at = group + (swaps ? options_.flip_order[own] : own);
      const Keypoint& point = result.points[at];
      *out++ = static_cast<float>(point.x);
      *out++ = static_cast<float>(point.y);
      if (shape.back() == 3) *out++ = point.is_cut_off ? 0 : static_cast<float>(visibilities[at]);
    }
  }
  workspace.charge(kTransform);
}

void LabelsField::load(uint64_t index, Key key, Workspace& workspace,
                       const Allocate& allocate) const {
  const std::vector<Tile> tiles = annotated_tiles(*joint_, index, key, workspace);
  std::vector<Array> arrays;
  std::vector<uint64_t> counts;
  for (const Tile& tile : tiles) {
    arrays.push_back(tile.blaming([&] { return stored_.load_alone(tile.index, key, workspace); }));
    Shape& shape = arrays.back().spec.shape;
    if (shape.empty()) shape = {1};
    counts.push_back(shape.front());
  }
  const std::vector<ObjectId> ids = remaining(joint_->boxes.has_value(), tiles, counts,
                                              joint_->follow(tiles, key, workspace).annotations);
  ArraySpec spec = common_spec(arrays);
  spec.shape.front() = 1;
  const auto bytes = static_cast<size_t>(spec.bytes());
  spec.shape.front() = ids.size();
  uint8_t* out = allocate(spec);
  for (const auto [tile, row] : ids) {
    copy_bytes(arrays[tile].data.get() + row * bytes, bytes, std::exchange(out, out + bytes));
  }
  workspace.charge(kTransform);
}

void ObjectIdsField::load(uint64_t index, Key key, Workspace& workspace,
                          const Allocate& allocate) const {
  const std::vector<Tile> tiles = annotated_tiles(*joint_, index, key, workspace);
  const std::vector<BoundingBox> boxes = joint_->follow(tiles, key, workspace).annotations.boxes;
  auto* out = reinterpret_cast<uint64_t*>(allocate({DType::kUint64, {boxes.size(), 3}}));
  for (const BoundingBox& box : boxes) {
    *out++ = tiles[box.id.tile].index;
    *out++ = box.id.row;
    *out++ = tiles[box.id.tile].input.annotations.boxes.size();
  }
}

void InstanceMasksField::load(uint64_t index, Key key, Workspace& workspace,
                              const Allocate& allocate) const {
  constexpr size_t kBits = 8;
  const std::vector<Tile> tiles = annotated_tiles(*joint_, index, key, workspace);
  std::vector<Array> stored;
  std::vector<std::vector<Bytes>> objects;
  std::vector<uint64_t> counts;
  for (const Tile& tile : tiles) {
    tile.blaming([&] {
      const auto& [spec, data] =
          stored.emplace_back(stored_.load_alone(tile.index, key, workspace));
      objects.push_back(split_segmentations(ArrayView{spec, data.get()}.bytes()));
      counts.push_back(objects.back().size());
    });
  }
  const Plan plan = joint_->follow(tiles, key, workspace);
  const std::vector<ObjectId> ids =
      remaining(joint_->boxes.has_value(), tiles, counts, plan.annotations);
  ArraySpec spec = plan.output_spec();
  const auto pixels = static_cast<size_t>(spec.bytes());
  spec.shape.insert(spec.shape.begin(), ids.size());
  checked_size("stack of masks", spec.bytes(), workspace.max_bytes);
  uint8_t* const out = allocate(spec);

  Views& views = workspace.views;
  for (size_t first = 0; first < ids.size(); first += kBits) {
    const size_t count = std::min(ids.size() - first, kBits);
    joint_->compose(tiles, {joint_->after}, key, workspace, [&](size_t tile) {
      ImageInfo image{workspace.image_sizes.at(tile), 1};
      const Rect region =
          views.plan({joint_->steps}, image, tiles[tile].input, workspace.max_stored_bytes())
              .region;
      const Size whole = std::exchange(image.size, region.size());
      uint8_t* const bits = workspace.pixels.reserve(image.bytes());
      MaskPainter painter(whole, region, bits);
      for (size_t bit = 0; bit < count; ++bit) {
        const ObjectId id = ids[first + bit];
        if (id.tile == tile) painter.add(objects[tile][id.row], 1U << bit);
      }
      painter.finish();
      views.take(ImageView::packed(image, bits));
    });
    const ImageView moved = views.make_next_in(workspace.tile);
    for (unsigned bit = 0; bit < count; ++bit) {
      extract_bit(moved.data, pixels, bit, out + (first + bit) * pixels);
    }
  }
  workspace.charge(kTransform);
}

}  // namespace turboloader
