#include "fields/views.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace turboloader {
namespace {

Rect enclosing(const Rect& a, const Rect& b) {
  const int left = std::min(a.left, b.left);
  const int top = std::min(a.top, b.top);
  return {left, top, std::max(a.left + a.width, b.left + b.width) - left,
          std::max(a.top + a.height, b.top + b.height) - top};
}

}  // namespace

Wanted Views::plan(const std::vector<Pipeline>& pipelines, const ImageInfo& image,
                   const PlanInput& input, uint64_t max_bytes, int max_reduction) {
  image_size_ = image.size;
  later_.clear();
  int reduction = max_reduction;
  for (auto pipeline = pipelines.rbegin(); pipeline != pipelines.rend(); ++pipeline) {
    reduction =
        later_.emplace_back(pipeline->plan(image, input, max_bytes)).possible_reduction(reduction);
  }
  // From the last view to the first, so that the runner is left ready for that one.
  for (size_t n = 0; n < later_.size(); ++n) {
    if (reduction > 1) later_[n].reduce_input(reduction);
    region_ = runner_.prepare(n + 1 == later_.size() ? std::move(later_[n]) : Plan(later_[n]));
    needed_ = n == 0 ? region_ : enclosing(needed_, region_);
  }
  later_.pop_back();
  is_prepared_ = true;
  return {needed_, reduction};
}

void Views::prepare_next() {
  if (std::exchange(is_prepared_, false)) return;
  if (later_.empty()) throw std::logic_error("a view was asked for that was not planned");
  region_ = runner_.prepare(std::move(later_.back()));
  later_.pop_back();
}

ImageView Views::own_pixels() const {
  return std::get<ImageView>(picture_).crop(
      {region_.left - needed_.left, region_.top - needed_.top, region_.width, region_.height});
}

void Views::make_next(const std::function<uint8_t*(const ArraySpec&)>& allocate) {
  prepare_next();
  runner_.run(own_pixels(), allocate(runner_.plan().output_spec()));
}

ImageView Views::make_next_in(Scratch& memory) {
  prepare_next();
  const Plan& plan = runner_.plan();
  const ImageInfo image = plan.output();
  uint8_t* const pixels = memory.reserve(image.bytes());
  runner_.run(own_pixels(), pixels);
  if (plan.mask_type) return ImageView::packed({image.size, 1, *plan.mask_type}, pixels);
  return plan.layout == Layout::kPlanar ? ImageView::planar(image, pixels)
                                        : ImageView::packed(image, pixels);
}

const gpu::SampleCommands& Views::pack_next(Meter& meter) {
  prepare_next();
  if (const auto* coded = std::get_if<const jpeg::CodedImage*>(&picture_)) {
    meter.marks.set(kGpuDecoded);
    return packer_.pack(runner_, **coded, region_);
  }
  const gpu::SampleCommands& commands = packer_.pack(runner_, own_pixels());
  if (packer_.shrank_on_cpu()) meter.marks.set(kCpuResized);
  return commands;
}

}  // namespace turboloader
