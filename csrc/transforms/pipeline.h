#pragma once

#include <cstdint>
#include <vector>

#include "transforms/steps.h"

namespace turboloader {

// A run of native steps, and the form in which its result is wanted.
struct Pipeline {
  std::vector<Step> steps;
  DType float_type = DType::kFloat32;
  Layout layout = Layout::kPlanar;
  // A random step's draws are keyed by its number among the random steps, so that adding a fixed
  // step changes no draw. This is the number of the first; a Python callable may have split a pipe.
  uint64_t first_random_step = 0;

  uint64_t random_steps() const;

  // Throws DataError if a step cannot apply to the image or would make more than `max_bytes`.
  Plan plan(const ImageInfo& input, Key key, uint64_t max_bytes) const;
};

}  // namespace turboloader
