#include "transforms/planner.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/half.h"

namespace turboloader {
namespace {

constexpr int64_t kMaxExtent = int64_t{1} << 28;  // Leaves room to add and multiply in an int.

void check_size(Size from, int64_t width, int64_t height) {
  if (std::min(width, height) < 1 || std::max(width, height) > kMaxExtent) {
    throw DataError("the transform would turn a " + to_string(from) + " image into one of " +
                    std::to_string(width) + "x" + std::to_string(height) + " pixels");
  }
}

// The bytes of `value` as a `type`.
PerChannel spell(double value, DType type) {
  const DTypeInfo& info = info_of(type);
  uint64_t bits = 0;
  if (type == DType::kFloat64) {
    std::memcpy(&bits, &value, sizeof value);
  } else if (is_float(type)) {
    const auto single = static_cast<float>(value);
    bits = type == DType::kFloat32 ? bits_of(single) : to_float16(single);
  } else {
    const double span = std::ldexp(1, info.kind == 'b' ? 1 : 8 * std::min<int>(info.size, 7));
    const double least = info.kind == 'i' ? -span / 2 : 0;
    if (value != std::floor(value) || value < least || value >= least + span) {
      throw DataError("the fill " + std::to_string(value) + " does not fit a mask of " + info.name);
    }
    bits = static_cast<uint64_t>(static_cast<int64_t>(value));
  }
  PerChannel bytes{{}};
  for (size_t i = 0; i < info.size; ++i)
    bytes.values.push_back(static_cast<float>(bits >> 8 * i & 255));
  return bytes;
}

// Pillow walks a slanted line in 16.16 fixed point when it takes the nearest pixel.
void round_as_pillow(Homography& m) {
  const auto fixed = [](double value) { return std::floor(value * 65536 + 0.5) / 65536; };
  for (double* row : {&m[0], &m[3]}) {
    const double first = fixed(row[2] + row[0] * 0.5 + row[1] * 0.5);
    row[0] = fixed(row[0]);
    row[1] = fixed(row[1]);
    row[2] = first - row[0] * 0.5 - row[1] * 0.5;
  }
}

Bounds box_around(Size size) { return bounds_of(Rect::covering(size)); }

// Returns the part of an axis from `begin` to `end`, unless that is all of it. Pillow holds a box
// in single precision, and subtracts in it too.
std::optional<Interval> region_of(double begin, double end, int length) {
  if (begin == 0 && end == length) return std::nullopt;
  const auto from = static_cast<float>(begin);
  const auto to = static_cast<float>(end);
  if (from >= 0 && from <= to && to <= static_cast<double>(length))
    return Interval{from, to - from};
  throw DataError("the box to resize goes from " + std::to_string(begin) + " to " +
                  std::to_string(end) + ", but must lie between 0 and " + std::to_string(length));
}

// Pillow 13 starts with the height if that loses over twice as many pixels as the width does. The
// order shows in the result, because the image between the two is rounded and clamped.
bool starts_with_height(Size from, Size to) {
  return from.height - to.height > 2 * std::max(from.width - to.width, 0);
}

}  // namespace

Planner::Planner(const ImageInfo& input, MaskHandling masks, Annotations annotations)
    : field_(kind_of(masks)), fills_with_zero_(masks == MaskHandling::kInstances), image_(input) {
  check_size(input.size, input.size.width, input.size.height);
  plan_.annotations = std::move(annotations);
  plan_.annotations.convert_to_pixels(input.size);
  if (masks != MaskHandling::kNone) {
    const bool widens = masks == MaskHandling::kWidened && !is_float(input.dtype);
    plan_.mask_type = image_.dtype = widens ? DType::kInt64 : input.dtype;
    image_ = as_bytes(image_);
  }
  add_pass();
}

void Planner::add_pass() {
  Pass& pass = plan_.passes.emplace_back();
  pass.x = Axis::identity({0, size().width});
  pass.y = Axis::identity({0, size().height});
  pass.output = image_;
  converted_ = false;
}

// The last pass, unless something already comes after its store.
Pass& Planner::open_pass() {
  if (!last().erasures.empty() || !last().effects.empty()) add_pass();
  return last();
}

// Crops and flips only choose among pixels, so they join any pass.
void Planner::keep(const Rect& rect) {
  check_size(size(), rect.width, rect.height);
  Pass& pass = open_pass();
  pass.x.window = pass.x.window.part(rect.left, rect.width);
  pass.y.window = pass.y.window.part(rect.top, rect.height);
  pass.output.size = image_.size = rect.size();
}

void Planner::crop(const Rect& rect) {
  keep(rect);
  annotations().translate(-rect.left, -rect.top);
  annotations().clip(size());
}

void Planner::flip_horizontally() {
  open_pass().x.window.mirrored ^= true;
  annotations().flip(false, size());
}

void Planner::flip_vertically() {
  open_pass().y.window.mirrored ^= true;
  annotations().flip(true, size());
}

// A pass has room for one resize, pad or blur, ahead of its conversion. What it had cropped and
// flipped until now becomes the source, and so filter taps stop at the crop's edge.
Pass& Planner::reshape(Pass::Resampling kind, int64_t width, int64_t height) {
  check_size(size(), width, height);
  if (open_pass().kind != Pass::Resampling::kCopy || converted_) add_pass();
  Pass& pass = last();
  const Size extent{static_cast<int>(width), static_cast<int>(height)};
  pass.kind = kind;
  pass.x = {pass.x.window, extent.width, 0, {0, extent.width}};
  pass.y = {pass.y.window, extent.height, 0, {0, extent.height}};
  pass.output.size = image_.size = extent;
  return pass;
}

void Planner::resize(int64_t width, int64_t height, Interpolation interpolation) {
  resize(width, height, interpolation, box_around(size()), std::nullopt);
}

void Planner::resize(int64_t width, int64_t height, Interpolation interpolation, const Bounds& box,
                     std::optional<bool> vertical_first) {
  const Size from = size();
  if (width == from.width && height == from.height && box == box_around(from)) return;
  Pass& pass = reshape(Pass::Resampling::kResize, width, height);
  pass.interpolation = allowed(interpolation);
  pass.x.region = region_of(box[0], box[2], from.width);
  pass.y.region = region_of(box[1], box[3], from.height);
  pass.vertical_first =
      image_.dtype == DType::kUint8 && vertical_first.value_or(starts_with_height(from, size()));
  annotations().translate(-box[0], -box[1]);
  annotations().scale(size().width / (box[2] - box[0]), size().height / (box[3] - box[1]));
}

void Planner::pad(const Margins& margins, const Border& border) {
  const auto cut = [](int margin) { return std::max(-margin, 0); };
  const auto add = [](int margin) { return int64_t{std::max(margin, 0)}; };
  keep({cut(margins.left), cut(margins.top), size().width - cut(margins.left) - cut(margins.right),
        size().height - cut(margins.top) - cut(margins.bottom)});
  PerChannel fill = fill_of(border);  // A bad one is bad whether or not this image needs it.
  if (std::max({margins.left, margins.top, margins.right, margins.bottom}) > 0) {
    Pass& pass =
        reshape(Pass::Resampling::kPad, size().width + add(margins.left) + add(margins.right),
                size().height + add(margins.top) + add(margins.bottom));
    pass.x.margin = static_cast<int>(add(margins.left));
    pass.y.margin = static_cast<int>(add(margins.top));
    pass.border = {border.mode, std::move(fill)};
  }
  annotations().translate(margins.left, margins.top);
  annotations().clip(size());
}

void Planner::warp(const Homography& m, double width, double height, Interpolation interpolation,
                   const Border& border, bool is_exact, Point slip) {
  const auto extent = [](double value) { return static_cast<int64_t>(std::min(value, 1e18)); };
  check_size(size(), extent(width), extent(height));
  // Texels are found by 32-bit numbers.
  checked_size("image to warp", (size().width + uint64_t{8}) * (size().height + 8), INT32_MAX);
  effects::Warp warp{{static_cast<int>(width), static_cast<int>(height)},
                     m,
                     allowed(interpolation),
                     fill_of(border),
                     is_exact};
  annotations().warp(m);
  annotations().translate(slip.first, slip.second);
  annotations().clip(warp.size);
  if (warp.size == size() && m == Homography{1, 0, 0, 0, 1, 0, 0, 0}) return;

  const bool is_slanted = (m[1] != 0 || m[3] != 0) && m[6] == 0 && m[7] == 0;
  if (is_slanted && warp.interpolation == Interpolation::kNearest &&
      std::max(width, height) < 32768) {
    round_as_pillow(warp.map);
  }
  add_effect(std::move(warp));
}

void Planner::blur(Size kernel, double sigma) {
  if (!field_.takes_value_steps) return;
  // Beyond so many deviations, all the weights together are too light to show in the type.
  const double reach = sigma * (image_.dtype == DType::kUint8 ? 4 : 6);
  const auto radius = [&](int length) {
    return static_cast<int>(std::min((length - 1) / 2.0, reach));
  };
  if (radius(kernel.width) == 0 && radius(kernel.height) == 0) return;
  Pass& pass = reshape(Pass::Resampling::kBlur, size().width, size().height);
  pass.x.margin = radius(kernel.width);
  pass.y.margin = radius(kernel.height);
  pass.sigma = sigma;
}

void Planner::add_effect(Effect effect) {
  image_ = after(effect, image_);
  last().effects.push_back(std::move(effect));
}

// Two tables in a row are one table.
void Planner::look_up(const LevelTable& table) {
  std::vector<Effect>& effects = last().effects;
  auto* before = effects.empty() ? nullptr : std::get_if<effects::Retone>(&effects.back());
  if (before == nullptr) {
    recolor(effects::Retone{Fit::kNone, 1, table});
  } else {
    for (uint8_t& level : before->table) level = table[level];
  }
}

void Planner::recolor(Effect effect) {
  if (!field_.takes_value_steps) return;
  if (image_.dtype != DType::kUint8 || image_.channels > 4) {
    throw DataError("a colour step needs uint8 and at most 4 channels, but the image has " +
                    std::to_string(image_.channels) + " of " + info_of(image_.dtype).name);
  }
  const bool needs_color = std::holds_alternative<effects::Saturate>(effect) ||
                           std::holds_alternative<effects::TurnHue>(effect) ||
                           std::holds_alternative<effects::PermuteColors>(effect);
  if (!needs_color || color_channels(image_) == 3) add_effect(std::move(effect));
}

void Planner::add_noise(const effects::AddNoise& noise) {
  if (!field_.takes_value_steps) return;
  if (image_.dtype != DType::kUint8 && !is_float(image_.dtype)) {
    throw DataError(std::string("GaussianNoise needs uint8 or floats, but the image is ") +
                    info_of(image_.dtype).name + "; put ToTensor() before it");
  }
  add_effect(noise);
}

void Planner::erase(const Erasure& erasure) {
  if (!field_.takes_value_steps) return;
  check_channels(erasure.value, "the value to erase with");
  if (!last().effects.empty()) add_pass();
  last().erasures.push_back(erasure);
}

void Planner::to_float() {
  if (!field_.takes_value_steps || is_float(image_.dtype)) return;
  Pass& pass = open_pass();
  image_.dtype = DType::kFloat32;
  image_.has_alpha = false;  // As in torchvision, a tensor's channels are all alike.
  pass.output = image_;
  converted_ = true;
}

void Planner::normalize(const Normalization& normalization) {
  if (!field_.takes_value_steps) return;
  check_channels(normalization.mean, "Normalize's mean");
  check_channels(normalization.deviation, "Normalize's std");
  to_float();
  if (open_pass().normalizes) add_pass();
  last().normalizes = true;
  last().normalization = normalization;
  converted_ = true;
}

PerChannel Planner::fill_of(const Border& border) const {
  if (plan_.mask_type) return spell(fills_with_zero_ ? 0 : border.mask_fill, *plan_.mask_type);
  check_channels(border.fill, "fill");
  return border.fill;
}

void Planner::check_channels(const PerChannel& values, const char* what) const {
  if (values.fits(image_.channels)) return;
  throw DataError(std::string(what) + " has " + std::to_string(values.values.size()) +
                  " values, but the image has " + std::to_string(image_.channels) +
                  " channel(s); give one value, or one for each channel");
}

Plan Planner::finish(DType float_type, Layout layout, uint64_t max_bytes) && {
  plan_.layout = plan_.mask_type ? Layout::kInterleaved : layout;
  const DType type = is_float(image_.dtype) ? float_type : image_.dtype;
  if (!last().effects.empty() && (plan_.layout != Layout::kPlanar || type != image_.dtype))
    add_pass();
  last().output.dtype = type;
  const auto check = [=](const ImageInfo& image) {
    const auto pixel_bytes = static_cast<int64_t>(image.pixel_bytes());
    check_image_bytes(image.size.width, image.size.height, pixel_bytes, max_bytes);
  };
  for (const Pass& pass : plan_.passes) {
    ImageInfo image = pass.output;
    check(image);
    if (pass.kind == Pass::Resampling::kResize) {  // The image between the two directions.
      const auto inputs = [](const Axis& axis) {
        return static_cast<int64_t>(axis.window.length * axis.covered().length / axis.extent);
      };
      check_image_bytes(pass.vertical_first ? inputs(pass.x) : image.size.width,
                        pass.vertical_first ? image.size.height : inputs(pass.y), image.channels,
                        max_bytes);
    }
    for (const Effect& effect : pass.effects) check(image = after(effect, image));
  }
  return std::move(plan_);
}

}  // namespace turboloader
