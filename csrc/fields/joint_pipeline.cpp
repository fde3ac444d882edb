#include "fields/joint_pipeline.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "base/strided_copy.h"
#include "codecs/numbers.h"

namespace turboloader {
namespace {

constexpr size_t kMosaicTiles = 4;

// The sample takes any corner. Its partners are other samples, if there are enough.
std::array<uint64_t, kMosaicTiles> draw_samples(uint64_t own, uint64_t dataset_size, Draws draws) {
  std::array<uint64_t, kMosaicTiles> samples{own};
  for (auto* next = samples.begin() + 1; next != samples.end(); ++next) {
    do {
      *next = draws.below(dataset_size);
    } while (dataset_size >= kMosaicTiles && std::find(samples.begin(), next, *next) != next);
  }
  return samples;
}

void check_expected_size(const ColumnReader& sizes, uint64_t index, Size found,
                         ReadContext& context) {
  const ArrayView stored = sizes.view(index, context);
  std::array<int32_t, 2> sides{};
  cast(stored.spec.dtype, stored.data, std::min<size_t>(product(stored.spec.shape), sides.size()),
       DType::kInt32, reinterpret_cast<uint8_t*>(sides.data()));
  const Size expected{sides[1], sides[0]};
  if (expected == found || expected.width == 0 || expected.height == 0) return;
  const bool is_turned = expected == Size{found.height, found.width};
  throw DataError("the image has " + to_string(found) + " pixels, but the annotations are for " +
                  to_string(expected) +
                  (is_turned ? "; if it has an EXIF orientation, change the option exif" : ""));
}

void paste(const ImageView& tile, const Rect& area, const ImageView& canvas, uint8_t* pixels) {
  const auto strides = [](const ImageView& image) {
    return Shape{image.channel_step(), static_cast<uint64_t>(image.stride), image.pixel_step()};
  };
  const Shape shape{static_cast<uint64_t>(tile.channels), static_cast<uint64_t>(area.height),
                    static_cast<uint64_t>(area.width)};
  copy_array(shape, size_of(tile.dtype), tile.data, strides(tile),
             pixels + (canvas.crop(area).data - canvas.data), strides(canvas));
}

}  // namespace

Array Coordinates::read(uint64_t index, ReadContext& context) const {
  Array table;
  for (size_t n = 0; n < readers.size(); ++n) {
    const ArrayView stored = readers[n]->view(index, context);
    const size_t count = checked_size("table of coordinates", product(stored.spec.shape),
                                      context.max_bytes / sizeof(double));
    Shape shape = stored.spec.shape;
    if (readers.size() > 1) shape.push_back(readers.size());
    if (n == 0) table = Array::allocate({DType::kFloat64, shape});
    if (product(shape) != product(table.spec.shape)) {
      throw DataError("the lists of coordinates differ in length");
    }
    std::vector<double> column(count);
    cast(stored.spec.dtype, stored.data, count, DType::kFloat64,
         reinterpret_cast<uint8_t*>(column.data()));
    auto* const values = reinterpret_cast<double*>(table.data.get());
    for (size_t row = 0; row < count; ++row) values[row * readers.size() + n] = column[row];
  }
  return table;
}

void Coordinates::read_ahead(uint64_t index, ReadContext& context) const {
  for (const ColumnReaderPtr& reader : readers) reader->read_ahead(index, context);
}

Annotations StoredBoxes::annotations(uint64_t index, size_t tile, ReadContext& context) const {
  using Row = std::array<double, 4>;
  const auto [spec, data] = read(index, context);
  const uint64_t count = product(spec.shape);
  if (count % 4 != 0 || (count > 0 && spec.shape.size() > 1 && spec.shape.back() != 4)) {
    throw DataError("expected four numbers for each box, found the shape " + to_string(spec.shape));
  }
  Annotations found;
  found.has_normalized_boxes = is_normalized;
  for (size_t row = 0; row < count / 4; ++row) {
    const auto values = load<Row>(data.get() + row * sizeof(Row));
    if (!std::all_of(values.begin(), values.end(), [](double at) { return std::isfinite(at); })) {
      throw DataError("box " + std::to_string(row) +
                      " has a coordinate that is missing or infinite");
    }
    found.boxes.push_back({from_format(format, values), {tile, row}});
  }
  return found;
}

std::vector<Tile> JointPipeline::tiles(uint64_t index, Key key, uint64_t attempt) const {
  if (!mosaic) return {{index, {key}, {}}};
  const Size size = mosaic->whole.size;
  Draws draws(key.with("mosaic"));
  if (draws.uniform() >= mosaic->probability) {
    return {{index, {key.with("tile"), {}, mosaic->whole}, Rect::covering(size)}};
  }
  // The tiles meet in the middle half of each side.
  const auto cut = [&](int length) {
    return std::clamp(static_cast<int>(length * draws.uniform(0.25, 0.75)), 1, length - 1);
  };
  const int x = cut(size.width);
  const int y = cut(size.height);
  const uint64_t own_corner = draws.below(kMosaicTiles);
  const auto scaled = [&](int length) {
    return std::max(static_cast<int>(length * mosaic->scale), 1);
  };
  std::vector<Tile> found;
  for (const uint64_t sample :
       draw_samples(index, mosaic->dataset_size, Draws(key.with("partners").with(attempt)))) {
    const uint64_t corner = own_corner ^ found.size();
    const bool is_left = corner % 2 == 0;
    const bool is_above = corner < 2;
    const Rect area{is_left ? 0 : x, is_above ? 0 : y, is_left ? x : size.width - x,
                    is_above ? y : size.height - y};
    steps::LetterBox placing = mosaic->whole;
    placing.fit = {scaled(size.width), scaled(size.height)};
    placing.size = area.size();
    placing.anchor = {is_left ? 1 : 0, is_above ? 1 : 0};
    const Key own_key = key.with("tile").with(found.size());
    found.push_back({sample, {own_key, {}, std::move(placing)}, area, sample != index});
  }
  return found;
}

void JointPipeline::read_boxes(std::vector<Tile>& tiles, ReadContext& context) const {
  for (size_t n = 0; n < tiles.size() && boxes; ++n) {
    Tile& tile = tiles[n];
    tile.blaming([&] { tile.input.annotations = boxes->annotations(tile.index, n, context); });
  }
}

void JointPipeline::measure(const std::vector<Tile>& tiles, Workspace& workspace) const {
  for (size_t n = 0; n < tiles.size(); ++n) {
    tiles[n].blaming([&] {
      if (n == workspace.image_sizes.size() && image) {
        image->load_alone(tiles[n].index, {}, workspace);
        workspace.align(n);
      }
      if (n < workspace.image_sizes.size() && expected_sizes) {
        check_expected_size(*expected_sizes, tiles[n].index, workspace.image_sizes[n], workspace);
      }
    });
  }
}

Annotations JointPipeline::on_canvas(const std::vector<Tile>& tiles,
                                     const Workspace& workspace) const {
  Annotations all;
  for (size_t n = 0; n < tiles.size(); ++n) {
    Annotations own =
        steps.plan({workspace.image_sizes.at(n), 1}, tiles[n].input, UINT64_MAX).annotations;
    own.remove_boxes_if([](const Bounds& box) { return box[2] <= box[0] || box[3] <= box[1]; });
    own.translate(tiles[n].area.left, tiles[n].area.top);
    all.boxes.insert(all.boxes.end(), own.boxes.begin(), own.boxes.end());
    all.points.insert(all.points.end(), own.points.begin(), own.points.end());
  }
  return all;
}

Plan JointPipeline::follow(const std::vector<Tile>& tiles, Key key,
                           const Workspace& workspace) const {
  if (mosaic) {
    return after.plan({mosaic->whole.size, 1}, {key, on_canvas(tiles, workspace)}, UINT64_MAX);
  }
  // With no image there are no steps, and so any size will do.
  const Size size = workspace.image_sizes.empty() ? Size{1, 1} : workspace.image_sizes.front();
  return steps.plan({size, 1}, tiles.front().input, UINT64_MAX);
}

void JointPipeline::compose(const std::vector<Tile>& tiles, const std::vector<Pipeline>& pipelines,
                            Key key, Workspace& workspace,
                            const std::function<void(size_t)>& prepare) const {
  if (!mosaic) {
    prepare(0);
    return;
  }
  Views& views = workspace.views;
  ImageView canvas;
  uint8_t* pixels = nullptr;
  for (size_t n = 0; n < tiles.size(); ++n) {
    tiles[n].blaming([&] {
      prepare(n);
      workspace.charge(kDecode);
      const ImageView tile = views.make_next_in(workspace.tile);
      if (n == 0) {
        ImageInfo info = tile;
        info.size = mosaic->whole.size;
        pixels = workspace.canvas.reserve(
            checked_size("mosaic", info.bytes(), workspace.max_stored_bytes()));
        canvas = ImageView::planar(info, pixels);
      }
      if (tile.channels != canvas.channels || tile.dtype != canvas.dtype) {
        throw DataError("the images of a mosaic need one type and one number of channels");
      }
      paste(tile, tiles[n].area, canvas, pixels);
      workspace.charge(kTransform);
    });
  }
  const PlanInput input{key, after.looks_at_boxes() ? on_canvas(tiles, workspace) : Annotations{}};
  views.take(
      canvas.crop(views.plan(pipelines, canvas, input, workspace.max_stored_bytes()).region));
}

}  // namespace turboloader
