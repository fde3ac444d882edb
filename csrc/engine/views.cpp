#include "engine/views.h"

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

ArraySpec output_spec(const Plan& plan) {
  const ImageInfo image = plan.output();
  const uint64_t height = image.size.height;
  const uint64_t width = image.size.width;
  const uint64_t channels = image.channels;
  if (plan.mask_type) return {*plan.mask_type, {height, width}};
  return {image.dtype, plan.layout == Layout::kPlanar ? Shape{channels, height, width}
                                                      : Shape{height, width, channels}};
}

// From the last view to the first, so that the runner is left ready for that one.
Rect Views::plan(const std::vector<Pipeline>& pipelines, const ImageInfo& image, Key key,
                 uint64_t max_bytes) {
  image_size_ = image.size;
  later_.clear();
  for (auto pipeline = pipelines.rbegin(); pipeline != pipelines.rend(); ++pipeline) {
    const bool is_last_view = pipeline == pipelines.rbegin();
    if (!is_last_view) later_.push_back(runner_.plan());
    region_ = runner_.prepare(pipeline->plan(image, key, max_bytes));
    needed_ = is_last_view ? region_ : enclosing(needed_, region_);
  }
  is_prepared_ = true;
  return needed_;
}

void Views::make_next(const std::function<uint8_t*(const ArraySpec&)>& allocate) {
  if (!std::exchange(is_prepared_, false)) {
    if (later_.empty()) throw std::logic_error("a view was asked for that was not planned");
    region_ = runner_.prepare(std::move(later_.back()));
    later_.pop_back();
  }
  const Rect within{region_.left - needed_.left, region_.top - needed_.top, region_.width,
                    region_.height};
  runner_.run(pixels_.crop(within), allocate(output_spec(runner_.plan())));
}

}  // namespace turboloader
