// The steps that look at boxes, or change only those. See steps.h.
#pragma once

#include <vector>

#include "transforms/steps.h"

namespace turboloader::steps {

struct RandomIoUCrop {
  Range scale;
  Range ratio;
  std::vector<double> least_overlaps;  // One of them is drawn, and 1 leaves the image whole.
  int trials;

  std::optional<Rect> choose(Size image, const std::vector<BoundingBox>& boxes, Draws draws) const;
  void plan(Planner& planner, Draws draws) const;
};

struct SanitizeBoxes {
  double min_size;
  double min_area;

  void plan(Planner& planner) const;
};

struct ClampBoxes {
  static void plan(Planner& planner) { planner.annotations().clip(planner.size()); }
};

}  // namespace turboloader::steps
