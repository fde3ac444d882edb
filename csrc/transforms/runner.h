#pragma once

#include <array>

#include "transforms/byte_pass.h"
#include "transforms/wide_pass.h"

namespace turboloader {

// Carries out plans on the CPU. One per thread: it keeps its memory from image to image.
class Runner {
 public:
  explicit Runner(const Kernels& kernels = active_kernels()) : byte_pass_(kernels) {}

  // Takes up a plan, and says which part of the input it reads: no more need be decoded.
  Rect prepare(Plan plan);

  const Plan& plan() const { return plan_; }

  // `region` holds that part, as uint8, uint16, int16 or float32. `out` takes the plan's output.
  void run(ImageView region, uint8_t* out);

 private:
  Rect build_taps(const Pass& pass);

  Plan plan_;
  Taps x_;
  Taps y_;
  BytePass byte_pass_;
  WidePass wide_pass_;
  std::array<Scratch, 2> between_passes_;
};

}  // namespace turboloader
