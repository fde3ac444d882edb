// The steps that crop, resize, flip and pad.
//
// A step tells the planner what it does to this image. A random one takes its draws as well.
// Python has checked their arguments.
#pragma once

#include <utility>
#include <vector>

#include "base/random.h"
#include "transforms/planner.h"

namespace turboloader::steps {

using Range = std::pair<double, double>;

inline double uniform(Range range, Draws& draws) {
  return draws.uniform(range.first, range.second);
}

// Draws a rectangle with a share of the image's area, and a ratio of width to height. It may not
// fit.
Size draw_shape(Size image, Range share, Range ratio, Draws& draws);
Rect place_randomly(Size shape, Size image, Draws& draws);

struct Resize {
  Size size;
  Interpolation interpolation;

  void plan(Planner& planner) const;
};

// ResizeRegion does what Pillow's `Image.resize(size, filter, box)` does.
struct ResizeRegion {
  Size size;
  Interpolation interpolation;
  Bounds box;
  std::optional<bool> vertical_first;  // Without it, the order of the axes is Pillow 13's.

  void plan(Planner& planner) const {
    planner.resize(size.width, size.height, interpolation, box, vertical_first);
  }
};

struct ResizeKeepingRatio {
  int shorter;   // 0: as long as `max_size` allows.
  int max_size;  // 0: no limit.
  Interpolation interpolation;

  void plan(Planner& planner) const;
};

struct RandomResize {
  int shortest;  // The shorter side is at least this,
  int limit;     // and less than this.
  Interpolation interpolation;

  void plan(Planner& planner, Draws draws) const;
};

struct RandomShortestSize {
  std::vector<int> shorter_sides;
  int max_size;  // 0: no limit.
  Interpolation interpolation;

  void plan(Planner& planner, Draws draws) const;
};

struct ScaleJitter {
  Size target;
  Range scale;
  Interpolation interpolation;

  void plan(Planner& planner, Draws draws) const;
};

// A LetterBox resizes the image to fit within `fit`, and then pads or crops it to `size`.
struct LetterBox {
  Size fit;
  Size size;
  Point anchor;  // These shares of the difference come before the image.
  Interpolation interpolation;
  Border border;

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
  Range scale;
  Range ratio;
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

struct RandomZoomOut {
  Range zoom;
  Border border;

  void plan(Planner& planner, Draws draws) const;
};

}  // namespace turboloader::steps
