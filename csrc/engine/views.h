#pragma once

#include <functional>
#include <vector>

#include "base/array.h"
#include "codecs/image_codec.h"
#include "transforms/pipeline.h"
#include "transforms/runner.h"

namespace turboloader {

// The array that a plan makes.
ArraySpec output_spec(const Plan& plan);

// Makes one or more views of an image from one decoding of it. One per thread.
class Views {
 public:
  // Plans a view for each pipeline, and gives the part of the image that they need between them.
  Wanted plan(const std::vector<Pipeline>& pipelines, const ImageInfo& image, Key key,
              uint64_t max_bytes, int max_reduction = 1);

  // The pixels of that part, which must last until the last view is made.
  void take(const ImageView& pixels) { pixels_ = pixels; }

  // Makes the first view, and with each call the next.
  void make_next(const std::function<uint8_t*(const ArraySpec&)>& allocate);

  Size image_size() const { return image_size_; }

 private:
  Runner runner_;
  Size image_size_;
  std::vector<Plan> later_;  // The next view's is the last.
  bool is_prepared_ = false;
  Rect region_;  // Of the view that the runner has.
  Rect needed_;
  ImageView pixels_;
};

}  // namespace turboloader
