#include "transforms/planner.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/error.h"

namespace turboloader {
namespace {

constexpr int64_t kMaxExtent = int64_t{1} << 28;  // Leaves room to add and multiply in an int.

void check_size(Size from, int64_t width, int64_t height) {
  if (std::min(width, height) < 1 || std::max(width, height) > kMaxExtent) {
    throw DataError("the transform would turn a " + std::to_string(from.width) + "x" +
                    std::to_string(from.height) + " image into one of " + std::to_string(width) +
                    "x" + std::to_string(height) + " pixels");
  }
}

}  // namespace

Planner::Planner(const ImageInfo& input) {
  check_size(input.size, input.size.width, input.size.height);
  add_pass(input);
}

void Planner::add_pass(ImageInfo input) {
  Pass& pass = plan_.passes.emplace_back();
  pass.x = Axis::identity({0, input.size.width});
  pass.y = Axis::identity({0, input.size.height});
  pass.output = input;
  converted_ = false;
}

// Crops and flips only choose among pixels, so they join any pass.
void Planner::crop(const Rect& rect) {
  check_size(size(), rect.width, rect.height);
  Pass& pass = current();
  pass.x.window = pass.x.window.part(rect.left, rect.width);
  pass.y.window = pass.y.window.part(rect.top, rect.height);
  pass.output.size = rect.size();
}

void Planner::flip_horizontally() { current().x.window.mirrored = !current().x.window.mirrored; }

void Planner::flip_vertically() { current().y.window.mirrored = !current().y.window.mirrored; }

// A pass has room for one resize or pad, ahead of its conversion. What it had cropped and flipped
// until now becomes the source, and so filter taps stop at the crop's edge.
Pass& Planner::reshape(Pass::Kind kind, int64_t width, int64_t height) {
  check_size(size(), width, height);
  if (current().kind != Pass::Kind::kCopy || converted_) add_pass(plan_.output());
  Pass& pass = current();
  const Size extent{static_cast<int>(width), static_cast<int>(height)};
  pass.kind = kind;
  pass.x = {pass.x.window, extent.width, 0, {0, extent.width}};
  pass.y = {pass.y.window, extent.height, 0, {0, extent.height}};
  pass.output.size = extent;
  return pass;
}

void Planner::resize(int64_t width, int64_t height, Interpolation interpolation) {
  if (width == size().width && height == size().height) return;
  reshape(Pass::Kind::kResize, width, height).interpolation = interpolation;
}

void Planner::pad(const Margins& margins, const Border& border) {
  const auto cut = [](int margin) { return std::max(-margin, 0); };
  const auto add = [](int margin) { return int64_t{std::max(margin, 0)}; };
  crop({cut(margins.left), cut(margins.top), size().width - cut(margins.left) - cut(margins.right),
        size().height - cut(margins.top) - cut(margins.bottom)});
  if (std::max({margins.left, margins.top, margins.right, margins.bottom}) <= 0) return;

  check_channels(border.fill, "fill");
  Pass& pass = reshape(Pass::Kind::kPad, size().width + add(margins.left) + add(margins.right),
                       size().height + add(margins.top) + add(margins.bottom));
  pass.x.pad_before = static_cast<int>(add(margins.left));
  pass.y.pad_before = static_cast<int>(add(margins.top));
  pass.border = border;
}

void Planner::to_float() {
  ImageInfo& output = current().output;
  if (is_float(output.dtype)) return;
  output.dtype = DType::kFloat32;
  output.has_alpha = false;  // As in torchvision, a tensor's channels are all alike.
  converted_ = true;
}

void Planner::normalize(const Normalization& normalization) {
  check_channels(normalization.mean, "Normalize's mean");
  check_channels(normalization.deviation, "Normalize's std");
  to_float();
  if (current().normalizes) add_pass(plan_.output());
  current().normalizes = true;
  current().normalization = normalization;
  converted_ = true;
}

void Planner::check_channels(const PerChannel& values, const char* what) const {
  const int channels = plan_.output().channels;
  if (values.fits(channels)) return;
  throw DataError(std::string(what) + " has " + std::to_string(values.values.size()) +
                  " values, but the image has " + std::to_string(channels) +
                  " channel(s); give one value, or one for each channel");
}

Plan Planner::finish(DType float_type, Layout layout, uint64_t max_bytes) && {
  if (is_float(plan_.output().dtype)) current().output.dtype = float_type;
  plan_.layout = layout;
  for (const Pass& pass : plan_.passes) {
    const Size size = pass.output.size;
    const auto pixel_bytes = static_cast<int64_t>(pass.output.pixel_bytes());
    check_image_bytes(size.width, size.height, pixel_bytes, max_bytes);
    if (pass.kind == Pass::Kind::kResize) {  // The image between the two directions.
      const int64_t rows = int64_t{size.height} * pass.y.source.length / pass.y.extent;
      check_image_bytes(size.width, rows, pass.output.channels, max_bytes);
    }
  }
  return std::move(plan_);
}

}  // namespace turboloader
