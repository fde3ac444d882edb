#include "gpu/packer.h"

#include <utility>

#include "base/error.h"
#include "gpu/jpeg_packing.h"

namespace turboloader::gpu {
namespace {

static_assert(sizeof(Filter::Tap) == sizeof(Tap) && Filter::kWeightBits == kWeightBits);

Type type_of(DType type) {
  switch (type) {
    case DType::kUint16:
      return Type::kUint16;
    case DType::kInt16:
      return Type::kInt16;
    case DType::kFloat32:
      return Type::kFloat32;
    case DType::kFloat16:
      return Type::kFloat16;
    case DType::kBfloat16:
      return Type::kBfloat16;
    default:
      return Type::kUint8;
  }
}

// The kernels count with 32 bits.
View view_of(const ImageInfo& image, Layout layout) {
  constexpr size_t kMaxBytes = INT32_MAX - (1 << 20);
  if (image.bytes() > kMaxBytes) {
    throw DataError("an image of " + to_string(image.size) +
                    " pixels takes over 2 GB, which is too much for the GPU's steps");
  }
  const auto [width, height] = image.size;
  const bool is_planar = layout == Layout::kPlanar;
  const int pixel_step = is_planar ? 1 : image.channels;
  return {width,
          height,
          image.channels,
          0,
          pixel_step,
          width * pixel_step,
          is_planar ? width * height : 1,
          type_of(image.dtype)};
}

View cropped(View view, const Rect& rect) {
  view.start = view.at(rect.left, rect.top);
  view.width = rect.width;
  view.height = rect.height;
  return view;
}

View flipped(View view, bool across, bool down) {
  view.start = view.at(across ? view.width - 1 : 0, down ? view.height - 1 : 0);
  view.pixel_step *= across ? -1 : 1;
  view.row_step *= down ? -1 : 1;
  return view;
}

// Splits off the resampling that a plan begins with, and leaves a copy in its place.
Plan split_off_resampling(Plan& plan, const ImageInfo& input) {
  Pass& first = plan.passes.front();
  Pass resampling = first;
  resampling.normalizes = false;
  resampling.normalization = {};
  resampling.output = input;
  resampling.output.size = first.output.size;
  resampling.erasures.clear();
  resampling.effects.clear();
  first.kind = Pass::Resampling::kCopy;
  first.x = Axis::identity({0, first.output.size.width});
  first.y = Axis::identity({0, first.output.size.height});
  return {{std::move(resampling)}, Layout::kInterleaved, std::nullopt};
}

}  // namespace

const SampleCommands& Packer::pack(const Runner& runner, const jpeg::CodedImage& image,
                                   const Rect& region) {
  begin(runner.plan());
  image_ = {region.size(), runner.plan().passes.front().output.channels};
  view_ = packed(image_);
  latest_bytes_ = image_.bytes();
  pack_jpeg(image, region, view_, commands_);
  return finish(runner.plan(), runner.across(), runner.down());
}

const SampleCommands& Packer::pack(Runner& runner, const ImageView& pixels) {
  constexpr size_t kManyBytes = size_t{1} << 20;
  begin(runner.plan());
  ImageView source = pixels;
  if (runner.plan().mask_type) static_cast<ImageInfo&>(source) = as_bytes(source);
  ImageInfo shrunk = source;
  shrunk.size = runner.plan().passes.front().output.size;
  if (source.bytes() <= std::max(kManyBytes, 2 * shrunk.bytes())) {
    take_pixels(source);
    return finish(runner.plan(), runner.across(), runner.down());
  }

  shrank_on_cpu_ = true;
  Plan rest = runner.plan();
  runner.prepare(split_off_resampling(rest, source));
  uint8_t* const values = shrunk_.reserve(shrunk.bytes());
  runner.run(source, values);
  take_pixels(ImageView::packed(shrunk, values));
  runner.prepare(std::move(rest));
  return finish(runner.plan(), runner.across(), runner.down());
}

void Packer::begin(const Plan& plan) {
  commands_.clear(plan.output_spec());
  layout_ = plan.layout;
  shrank_on_cpu_ = false;
}

void Packer::take_pixels(const ImageView& pixels) {
  image_ = pixels;
  view_ = view_of(image_, pixels.is_planar() ? Layout::kPlanar : Layout::kInterleaved);
  latest_bytes_ = image_.bytes();
  const int planes = pixels.is_planar() ? pixels.channels : 1;
  for (int plane = 0; plane < planes; ++plane) {
    for (int y = 0; y < pixels.size.height; ++y) {
      commands_.add_source(
          as_bytes(pixels.row(y) + plane * pixels.plane_stride, pixels.row_bytes() / planes));
    }
  }
}

const SampleCommands& Packer::finish(const Plan& plan, const Taps& x, const Taps& y) {
  add_pass(plan.passes.front(), x, y);
  for (auto pass = plan.passes.begin() + 1; pass != plan.passes.end(); ++pass) {
    x_.build(*pass, pass->x);
    y_.build(*pass, pass->y);
    crop(reach_of(x_, y_));
    add_pass(*pass, x_, y_);
  }
  // The last image that is made is the batch's row, so it must be the result and no more.
  const bool is_in_order = layout_ == Layout::kPlanar ? view_.is_planar() : view_.is_interleaved();
  if (commands_.latest_image() == 0 || !is_in_order || latest_bytes_ != image_.bytes()) {
    add_conversion(image_, {});
  }
  return commands_;
}

View Packer::packed(const ImageInfo& image) const { return view_of(image, layout_); }

void Packer::crop(const Rect& rect) {
  view_ = cropped(view_, rect);
  image_.size = rect.size();
}

template <class Op, class... T>
void Packer::change(Op op, List<T> Op::*... lists) {
  op.in = op.out = view_;
  commands_.add(op, image_.pixels(), 0, lists...);
}

template <class Op, class... T>
void Packer::make(const ImageInfo& result, Op op, List<T> Op::*... lists) {
  op.in = view_;
  op.out = view_ = packed(result);
  image_ = result;
  latest_bytes_ = result.bytes();
  commands_.add(op, result.pixels(), result.bytes(), lists...);
}

List<float> Packer::add_list(const PerChannel& values) {
  std::vector<float> each(image_.channels);
  for (size_t c = 0; c < each.size(); ++c) each[c] = values[c];
  return commands_.add_list(each.data(), each.size());
}

void Packer::add_pass(const Pass& pass, const Taps& x, const Taps& y) {
  view_ = flipped(view_, x.reach().mirrored, y.reach().mirrored);
  if (pass.kind == Pass::Resampling::kCopy) {
    view_ = flipped(view_, pass.x.window.mirrored, pass.y.window.mirrored);
  } else {
    const bool weighs = image_.dtype == DType::kUint8 && pass.weighs_by_alpha(image_);
    if (weighs) add_weighing(false);
    for (const bool is_vertical : {pass.vertical_first, !pass.vertical_first}) {
      add_filter(pass, is_vertical ? y : x, is_vertical);
    }
    if (weighs) add_weighing(true);
  }
  if (pass.normalizes || pass.output.dtype != image_.dtype) {
    add_conversion(pass.output, pass.normalization);
  }
  image_ = pass.output;
  for (const Erasure& erasure : pass.erasures) add_erasure(erasure);
  for (const Effect& effect : pass.effects) {
    std::visit([this](const auto& each) { this->add(each); }, effect);
  }
}

void Packer::add_filter(const Pass& pass, const Taps& taps, bool is_vertical) {
  const turboloader::Filter all = taps.filter(0, taps.size());
  Filter op{{}, is_vertical, {commands_.add_list(all.taps, all.outputs).offset}, {}, {}, {}};
  if (image_.dtype == DType::kUint8) {
    op.fixed_weights = commands_.add_list(all.weights, taps.weight_count());
  } else {
    op.weights = commands_.add_list(taps.weights({}), taps.weight_count());
  }
  op.fill = add_list(pass.border.fill);
  ImageInfo result = image_;
  (is_vertical ? result.size.height : result.size.width) = static_cast<int>(taps.size());
  make(result, op, &Filter::taps, &Filter::fixed_weights, &Filter::weights, &Filter::fill);
}

void Packer::add_conversion(const ImageInfo& result, const Normalization& normalization) {
  const auto& [mean, deviation] = normalization;
  if (ConvertLevels::takes(view_, packed(result))) {
    make(result, ConvertLevels{
                     {}, {mean[0], mean[1], mean[2]}, {deviation[0], deviation[1], deviation[2]}});
  } else {
    make(result, Convert{{}, add_list(mean), add_list(deviation)}, &Convert::mean,
         &Convert::deviation);
  }
}

void Packer::add_erasure(const Erasure& erasure) {
  const View part = cropped(view_, erasure.rect);
  if (part.pixels() == 0) return;
  const auto [period, side, left, top] = erasure.grid;
  const Erase op{{part, part},
                 erasure.noise.value_or(Key{}).value,
                 erasure.noise.has_value(),
                 erasure.noise ? commands_.add_list(kNormalQuantiles, kQuantileCount)
                               : add_list(erasure.value),
                 period,
                 side,
                 left,
                 top};
  commands_.add(op, part.pixels(), 0, &Erase::values);
}

void Packer::add_weighing(bool divides) { change(Weigh{{}, divides}); }

void Packer::add(const effects::Retone& effect) {
  const List<uint8_t> fixed = commands_.add_list(effect.table.data(), effect.table.size());
  if (effect.fit == Fit::kNone) {
    change(LookUp{{}, fixed, 0}, &LookUp::tables);
    return;
  }
  const bool by_luma = effect.fit == Fit::kContrast;
  const size_t entries = effect.table.size() * (by_luma ? 1 : view_.colors());
  const List<uint32_t> counts = commands_.add_zeros<uint32_t>(entries);
  const List<uint8_t> tables = commands_.add_zeros<uint8_t>(entries);
  change(CountLevels{{}, by_luma, counts}, &CountLevels::counts);
  commands_.add(FitTables{{view_, view_}, effect.fit, effect.contrast, counts, fixed, tables}, 1, 0,
                &FitTables::counts, &FitTables::fixed, &FitTables::tables);
  change(LookUp{{}, tables, by_luma ? 0 : 256}, &LookUp::tables);
}

void Packer::add(const effects::Saturate& effect) { change(Saturate{{}, effect.factor}); }

void Packer::add(const effects::Sharpen& effect) { make(image_, Sharpen{{}, effect.factor}); }

void Packer::add(const effects::TurnHue& effect) { change(TurnHue{{}, effect.shift}); }

void Packer::add(const effects::PermuteColors& effect) {
  change(PermuteColors{{}, {effect.order[0], effect.order[1], effect.order[2]}});
}

void Packer::add(const effects::Gray& effect) { make(after(effect, image_), Gray{}); }

void Packer::add(const effects::AddNoise& effect) {
  change(AddNoise{{},
                  effect.key.value,
                  effect.mean,
                  effect.sigma,
                  effect.clip,
                  commands_.add_list(kNormalQuantiles, kQuantileCount)},
         &AddNoise::quantiles);
}

void Packer::add(const effects::Warp& effect) {
  Warp op{};
  std::copy(effect.map.begin(), effect.map.end(), op.map);
  op.taps = taps_of(effect);
  op.fill = add_list(effect.fill);
  if (const std::optional<NearestPixels> nearest = nearest_pixels(effect, image_.size)) {
    op.is_listed = true;
    op.columns = commands_.add_list(nearest->columns.data(), nearest->columns.size());
    op.rows = commands_.add_list(nearest->rows.data(), nearest->rows.size());
  }
  const bool weighs = image_.dtype == DType::kUint8 && image_.has_alpha && op.taps > 1;
  if (weighs) add_weighing(false);
  make(after(effect, image_), op, &Warp::columns, &Warp::rows, &Warp::fill);
  if (weighs) add_weighing(true);
}

}  // namespace turboloader::gpu
