#include "transforms/runner.h"

#include <utility>

namespace turboloader {

Rect Runner::build_taps(const Pass& pass) {
  x_.build(pass, pass.x);
  y_.build(pass, pass.y);
  return {x_.reach().begin, y_.reach().begin, x_.reach().length, y_.reach().length};
}

Rect Runner::prepare(Plan plan) {
  plan_ = std::move(plan);
  return build_taps(plan_.passes.front());
}

void Runner::run(ImageView region, uint8_t* out) {
  const auto run_pass = [&](const Pass& pass, Layout layout, uint8_t* to) {
    if (region.dtype == DType::kUint8) {
      byte_pass_.run(pass, x_, y_, region, layout, to);
    } else {
      wide_pass_.run(pass, x_, y_, region, layout, to);
    }
  };
  for (size_t i = 0; i + 1 < plan_.passes.size(); ++i) {
    const Pass& pass = plan_.passes[i];
    uint8_t* pixels = between_passes_[i % 2].reserve(pass.output.bytes());
    run_pass(pass, Layout::kInterleaved, pixels);
    region = ImageView::packed(pass.output, pixels).crop(build_taps(plan_.passes[i + 1]));
  }
  run_pass(plan_.passes.back(), plan_.layout, out);
}

}  // namespace turboloader
