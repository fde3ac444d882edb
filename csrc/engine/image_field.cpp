#include "engine/image_field.h"

#include <algorithm>

namespace turboloader {

ArraySpec output_spec(const Plan& plan) {
  const ImageInfo& image = plan.output();
  const size_t channels = image.channels;
  const size_t height = image.size.height;
  const size_t width = image.size.width;
  if (plan.layout == Layout::kPlanar) return {image.dtype, {channels, height, width}};
  return {image.dtype, {height, width, channels}};
}

void ImageField::load(uint64_t index, Key key, Workspace& workspace,
                      const Allocate& allocate) const {
  // The user's limit is on decoded pixels. A file or a transformed image may well be larger than
  // those, so a tight limit does not apply to them.
  const uint64_t max_bytes = std::max(options_.max_bytes, ImageOptions().max_bytes);

  const Bytes bytes = records_->read(index, max_bytes, workspace.record);
  workspace.costs.bytes_read += bytes.size();
  workspace.charge(kRead);

  Runner& runner = workspace.runner;
  const ImageView region = workspace.images.read(bytes, options_, [&](const ImageInfo& image) {
    return runner.prepare(pipeline_.plan(image, key, max_bytes));
  });
  workspace.used_fallback |= workspace.images.used_fallback();
  workspace.charge(kDecode);

  runner.run(region, allocate(output_spec(runner.plan())));
  workspace.charge(kTransform);
}

}  // namespace turboloader
