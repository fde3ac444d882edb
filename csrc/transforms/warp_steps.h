// The steps that rotate, shear and slant. Angles are in degrees. See steps.h.
#pragma once

#include <optional>

#include "transforms/steps.h"

namespace turboloader::steps {

struct RandomRotation {
  Range degrees;
  bool expand;
  std::optional<Point> center;
  Interpolation interpolation;
  Border border;

  void plan(Planner& planner, Draws draws) const;
};

struct RandomAffine {
  Range degrees;
  Point translate;  // The longest shift, as shares of the width and the height.
  Range scale;
  Range shear_x;
  Range shear_y;
  std::optional<Point> center;
  Interpolation interpolation;
  Border border;

  void plan(Planner& planner, Draws draws) const;
};

struct RandomPerspective {
  double distortion;
  Interpolation interpolation;
  Border border;

  void plan(Planner& planner, Draws draws) const;
};

// ExactWarp does what Pillow's `Image.transform` does with an affine or a perspective map.
struct ExactWarp {
  Homography map;
  Size size;
  Interpolation interpolation;
  Border border;

  void plan(Planner& planner) const {
    planner.warp(map, size.width, size.height, interpolation, border, true);
  }
};

// About the top left corner.
struct Shear {
  Point slope;
  Interpolation interpolation;
  Border border;

  void plan(Planner& planner) const;
};

// A Shift moves by whole pixels, so it is only a pad and a crop.
struct Shift {
  Point distance;
  bool is_share;  // The distance is a share of the width and the height, and not in pixels.
  Border border;

  void plan(Planner& planner) const;
};

}  // namespace turboloader::steps
