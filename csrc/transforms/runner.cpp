#include "transforms/runner.h"

#include <algorithm>
#include <utility>

#include "transforms/noise.h"
#include "transforms/recolor.h"

namespace turboloader {
namespace {

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

// A mask of integers, as int64.
ImageView widen(const ImageView& mask, Scratch& buffer) {
  auto* const values = buffer.reserve<int64_t>(mask.pixels());
  const size_t size = size_of(mask.dtype);
  const uint64_t sign = info_of(mask.dtype).kind == 'i' ? uint64_t{1} << (8 * size - 1) : 0;
  int64_t* out = values;
  for (int y = 0; y < mask.size.height; ++y) {
    for (const uint8_t* in = mask.row(y); in != mask.row(y) + mask.row_bytes(); in += size) {
      uint64_t bits = *in;
      for (size_t i = 1; i < size; ++i) bits |= uint64_t{in[i]} << 8 * i;
      *out++ = static_cast<int64_t>((bits ^ sign) - sign);
    }
  }
  return ImageView::packed({mask.size, 1, DType::kInt64}, reinterpret_cast<uint8_t*>(values));
}

// The others work in place.
bool makes_new_image(const Effect& effect) {
  return std::holds_alternative<effects::Gray>(effect) ||
         std::holds_alternative<effects::Warp>(effect);
}

}  // namespace

Rect Runner::build_taps(const Pass& pass) {
  x_.build(pass, pass.x);
  y_.build(pass, pass.y);
  return reach_of(x_, y_);
}

Rect Runner::prepare(Plan plan) {
  plan_ = std::move(plan);
  return build_taps(plan_.passes.front());
}

void Runner::run_pass(const Pass& pass, const ImageView& source, Layout layout, uint8_t* out) {
  if (source.dtype == DType::kUint8) {
    byte_pass_.run(pass, x_, y_, source, layout, out);
  } else {
    wide_pass_.run(pass, x_, y_, source, layout, out);
  }
  for (const Erasure& erasure : pass.erasures) erase(erasure, pass.output, layout, out, kernels_);
}

Planes Runner::apply(const Effect& effect, const Planes& image) {
  using namespace effects;
  const Planes result = makes_new_image(effect) ? canvas_.next(after(effect, image)) : image;
  std::visit(
      Overloaded{
          [&](const Retone& each) { retone(each, image, kernels_); },
          [&](const Saturate& each) { saturate(each, image, kernels_); },
          [&](const Sharpen& each) { sharpen(each, image, smoothed_, kernels_); },
          [&](const TurnHue& each) { kernels_.shift_hue(each.shift, image.pixels(), image.rgb()); },
          [&](const PermuteColors& each) { permute(each, image); },
          [&](const AddNoise& each) { add_noise(each, image, kernels_); },
          [&](const Gray&) { gray(image, result, kernels_); },
          [&](const Warp& each) { warper_.run(each, image, result); },
      },
      effect);
  return result;
}

void Runner::run(ImageView region, uint8_t* out) {
  if (plan_.mask_type) {
    if (region.dtype != plan_.mask_type) region = widen(region, widened_);
    static_cast<ImageInfo&>(region) = as_bytes(region);
  }
  size_t images = plan_.passes.size();
  for (const Pass& pass : plan_.passes) {
    images += std::count_if(pass.effects.begin(), pass.effects.end(), makes_new_image);
  }
  canvas_.begin(images, out);

  for (const Pass& pass : plan_.passes) {
    if (&pass != &plan_.passes.front()) region = region.crop(build_taps(pass));
    Planes image = canvas_.next(pass.output);
    run_pass(pass, region, &pass == &plan_.passes.back() ? plan_.layout : Layout::kPlanar,
             image.data);
    for (const Effect& effect : pass.effects) image = apply(effect, image);
    region = ImageView::planar(image, image.data);
  }
}

}  // namespace turboloader
