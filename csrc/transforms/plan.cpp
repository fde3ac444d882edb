#include "transforms/plan.h"

#include "base/bytes.h"

namespace turboloader {

ArraySpec Plan::output_spec() const {
  const ImageInfo image = output();
  const uint64_t height = image.size.height;
  const uint64_t width = image.size.width;
  const uint64_t channels = image.channels;
  if (mask_type) return {*mask_type, {height, width}};
  return {image.dtype, layout == Layout::kPlanar ? Shape{channels, height, width}
                                                 : Shape{height, width, channels}};
}

int Plan::possible_reduction(int most) const {
  const Pass& first = passes.front();
  if (first.kind != Pass::Resampling::kResize || first.interpolation == Interpolation::kNearest)
    return 1;
  const auto allows = [](const Axis& axis, int by) {
    return axis.covered().length / by >= axis.extent;
  };
  while (most > 1 && !(allows(first.x, most) && allows(first.y, most))) most /= 2;
  return most;
}

void Plan::reduce_input(int by) {
  for (Axis* axis : {&passes.front().x, &passes.front().y}) {
    PixelRange& source = axis->source;
    const int end = source.begin + source.length;
    const int inset = source.mirrored ? round_up(end, by) - end : source.begin % by;
    const Interval covered = axis->covered();
    axis->region = Interval{(inset + covered.begin) / by, covered.length / by};
    source.begin /= by;
    source.length = divide_up(end, by) - source.begin;
  }
}

}  // namespace turboloader
