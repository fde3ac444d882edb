#include "transforms/box_steps.h"

#include <algorithm>

namespace turboloader::steps {
namespace {

bool has_centre_in(const Bounds& box, const Bounds& crop) {
  const double x = (box[0] + box[2]) / 2;
  const double y = (box[1] + box[3]) / 2;
  return crop[0] < x && x < crop[2] && crop[1] < y && y < crop[3];
}

double intersection_over_union(const Bounds& a, const Bounds& b) {
  const auto area = [](const Bounds& box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const auto overlap = [&](size_t axis) {
    return std::max(std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]), 0.0);
  };
  const double shared = overlap(0) * overlap(1);
  return shared / (area(a) + area(b) - shared);
}

}  // namespace

// torchvision tries for ever if nothing fits and no option is 1. We then leave the image whole.
std::optional<Rect> RandomIoUCrop::choose(Size image, const std::vector<BoundingBox>& boxes,
                                          Draws draws) const {
  constexpr int kMaxRounds = 200;
  for (int round = 0; round < kMaxRounds && !boxes.empty(); ++round) {
    const double least = least_overlaps[draws.below(least_overlaps.size())];
    if (least >= 1) break;
    for (int trial = 0; trial < trials; ++trial) {
      const auto width = static_cast<int>(image.width * uniform(scale, draws));
      const auto height = static_cast<int>(image.height * uniform(scale, draws));
      const double aspect = static_cast<double>(width) / std::max(height, 1);
      if (width == 0 || height == 0 || aspect < ratio.first || aspect > ratio.second) continue;
      const auto left = static_cast<int>((image.width - width) * draws.uniform());
      const auto top = static_cast<int>((image.height - height) * draws.uniform());
      const Rect crop{left, top, width, height};
      const auto suits = [&, bounds = bounds_of(crop)](const BoundingBox& box) {
        return has_centre_in(box.bounds, bounds) &&
               intersection_over_union(box.bounds, bounds) >= least;
      };
      if (std::any_of(boxes.begin(), boxes.end(), suits)) return crop;
    }
  }
  return std::nullopt;
}

// As in torchvision, a box whose centre is cut off becomes empty, for SanitizeBoxes to remove.
void RandomIoUCrop::plan(Planner& planner, Draws draws) const {
  std::vector<BoundingBox>& boxes = planner.annotations().boxes;
  const std::optional<Rect> crop = choose(planner.size(), boxes, draws);
  if (!crop) return;
  for (BoundingBox& box : boxes) {
    if (!has_centre_in(box.bounds, bounds_of(*crop))) box.bounds = {};
  }
  planner.crop(*crop);
}

// It judges the float32 values that the user will get, so a box that was scaled to the image's edge
// is not taken to lie just beyond it.
void SanitizeBoxes::plan(Planner& planner) const {
  planner.annotations().remove_boxes_if([this, image = planner.size()](Bounds box) {
    for (double& at : box) at = static_cast<float>(at);
    const double width = box[2] - box[0];
    const double height = box[3] - box[1];
    const bool is_kept = width >= min_size && height >= min_size && width * height >= min_area &&
                         box[0] >= 0 && box[1] >= 0 && box[2] <= image.width &&
                         box[3] <= image.height;
    return !is_kept;
  });
}

}  // namespace turboloader::steps
