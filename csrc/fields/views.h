#pragma once

#include <functional>
#include <vector>

#include "base/costs.h"
#include "codecs/image/image_reader.h"
#include "gpu/packer.h"
#include "transforms/pipeline.h"
#include "transforms/runner.h"

namespace turboloader {

// Makes one or more views of an image from one decoding of it. One per thread.
class Views {
 public:
  // Plans a view for each pipeline, and gives the part of the image that they need between them.
  Wanted plan(const std::vector<Pipeline>& pipelines, const ImageInfo& image,
              const PlanInput& input, uint64_t max_bytes, int max_reduction = 1);

  // The pixels of that part, which must last until the last view is made.
  void take(const Picture& picture) { picture_ = picture; }

  // Makes the first view, and with each call the next.
  void make_next(const std::function<uint8_t*(const ArraySpec&)>& allocate);

  // This is like `make_next`, but for a view that is not yet the field's result.
  ImageView make_next_in(Scratch& memory);

  // This is like `make_next`, but leaves the work to the GPU.
  const gpu::SampleCommands& pack_next(Meter& meter);

  Size image_size() const { return image_size_; }

 private:
  void prepare_next();
  ImageView own_pixels() const;

  Runner runner_;
  gpu::Packer packer_;
  Size image_size_;
  std::vector<Plan> later_;  // The next view's is the last.
  bool is_prepared_ = false;
  Rect region_;  // This belongs to the view that the runner has.
  Rect needed_;
  Picture picture_;
};

}  // namespace turboloader
