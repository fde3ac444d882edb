#pragma once

#include "transforms/byte_pass.h"
#include "transforms/canvas.h"
#include "transforms/warper.h"
#include "transforms/wide_pass.h"

namespace turboloader {

// Carries out plans on the CPU. One per thread: it keeps its memory from image to image.
class Runner {
 public:
  explicit Runner(const Kernels& kernels = active_kernels())
      : kernels_(kernels), byte_pass_(kernels), wide_pass_(kernels), warper_(kernels) {}

  // Takes up a plan, and says which part of the input it reads: no more need be decoded.
  Rect prepare(Plan plan);

  const Plan& plan() const { return plan_; }

  // These are the taps of the first pass, until it has been run.
  const Taps& across() const { return x_; }
  const Taps& down() const { return y_; }

  // `region` holds that part, as uint8, uint16, int16 or float32; a mask may be of any type.
  // `out` takes the plan's output.
  void run(ImageView region, uint8_t* out);

 private:
  Rect build_taps(const Pass& pass);
  void run_pass(const Pass& pass, const ImageView& source, Layout layout, uint8_t* out);
  Planes apply(const Effect& effect, const Planes& image);

  Kernels kernels_;
  Plan plan_;
  Taps x_;
  Taps y_;
  BytePass byte_pass_;
  WidePass wide_pass_;
  Warper warper_;
  Canvas canvas_;
  Scratch smoothed_;
  Scratch widened_;
};

}  // namespace turboloader
