#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "transforms/box_steps.h"
#include "transforms/color_steps.h"
#include "transforms/warp_steps.h"

namespace turboloader {

struct Branches;

namespace steps {

// A Choice takes one of the branches, with a chance in proportion to its weight. Policies, and
// every step that applies with some probability, are trees of these.
struct Choice {
  std::shared_ptr<const Branches> branches;
  std::vector<double> weights;

  // The branch, and the key of the draws within it.
  std::pair<size_t, Key> pick(Draws draws) const;
  void plan(Planner& planner, Draws draws) const;
};

// A Shuffle takes all the branches, in a random order.
struct Shuffle {
  std::shared_ptr<const Branches> branches;

  void plan(Planner& planner, Draws draws) const;
};

// The steps that follow belong to one of several views, and draw apart from the other views'.
struct BeginView {
  uint64_t number;

  Key own(Key shared) const { return shared.with("view").with(number); }
};

}  // namespace steps

using Step =
    std::variant<steps::Resize, steps::ResizeRegion, steps::ResizeKeepingRatio, steps::RandomResize,
                 steps::CenterCrop, steps::RandomCrop, steps::RandomResizedCrop, steps::RandomFlip,
                 steps::Pad, steps::RandomRotation, steps::RandomAffine, steps::RandomPerspective,
                 steps::ExactWarp, steps::Shear, steps::Shift, steps::Adjust, steps::MapLevels,
                 steps::Grayscale, steps::GaussianBlur, steps::GaussianNoise, steps::RandomErase,
                 steps::ToTensor, steps::Normalize, steps::Choice, steps::Shuffle, steps::BeginView,
                 steps::RandomShortestSize, steps::ScaleJitter, steps::LetterBox,
                 steps::RandomZoomOut, steps::RandomIoUCrop, steps::SanitizeBoxes,
                 steps::ClampBoxes, steps::PermuteColors, steps::GridMask>;

struct Branches {
  std::vector<std::vector<Step>> each;
};

// A PlanInput holds what a plan depends on, besides its pipeline and its image.
struct PlanInput {
  Key key{};
  Annotations annotations{};
  std::optional<steps::LetterBox> last_step{};  // It fits a tile of a mosaic into its place.
};

// A Pipeline is a run of native steps, with the type and layout in which its result is wanted.
struct Pipeline {
  std::vector<Step> steps;
  DType float_type = DType::kFloat32;
  Layout layout = Layout::kPlanar;
  // A random step's draws are keyed by its number among the random steps, so that adding a fixed
  // step changes no draw. This is the number of the first; a Python callable may have split a pipe.
  uint64_t first_random_step = 0;
  MaskHandling masks = MaskHandling::kNone;

  uint64_t random_steps() const;

  // Returns whether boxes decide what happens to the pixels.
  bool looks_at_boxes() const;

  // Counts the steps before the first that draws, begins a view, or makes floats. If boxes are
  // looked at, they must be followed from the start, and so it counts none.
  size_t leading_fixed_steps() const;

  // Throws DataError if a step cannot apply to the image or would make more than `max_bytes`.
  Plan plan(const ImageInfo& image, const PlanInput& input, uint64_t max_bytes) const;
};

}  // namespace turboloader
