// The steps of turboloader.transforms. Python has checked their arguments.
#pragma once

#include <utility>
#include <variant>

#include "base/random.h"
#include "transforms/planner.h"

namespace turboloader {

// A step tells the planner what it does to this image. A random one takes its draws as well.
namespace steps {

struct Resize {
  Size size;
  Interpolation interpolation;

  void plan(Planner& planner) const;
};

struct ResizeKeepingRatio {
  int shorter;   // 0: as long as `max_size` allows.
  int max_size;  // 0: no limit.
  Interpolation interpolation;

  void plan(Planner& planner) const;
};

struct CenterCrop {
  Size size;

  void plan(Planner& planner) const;
};

struct RandomCrop {
  Size size;
  Margins padding;
  bool pad_if_needed;
  Border border;

  void plan(Planner& planner, Draws draws) const;
};

struct RandomResizedCrop {
  Size size;
  std::pair<double, double> scale;
  std::pair<double, double> ratio;
  Interpolation interpolation;

  Rect choose(Size image, Draws draws) const;
  void plan(Planner& planner, Draws draws) const;
};

struct RandomFlip {
  bool vertical;
  double probability;

  void plan(Planner& planner, Draws draws) const;
};

struct Pad {
  Margins padding;
  Border border;

  void plan(Planner& planner) const { planner.pad(padding, border); }
};

struct ToTensor {
  static void plan(Planner& planner) { planner.to_float(); }
};

struct Normalize {
  Normalization normalization;

  void plan(Planner& planner) const { planner.normalize(normalization); }
};

}  // namespace steps

using Step = std::variant<steps::Resize, steps::ResizeKeepingRatio, steps::CenterCrop,
                          steps::RandomCrop, steps::RandomResizedCrop, steps::RandomFlip,
                          steps::Pad, steps::ToTensor, steps::Normalize>;

}  // namespace turboloader
