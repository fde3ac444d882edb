#include "transforms/warp_steps.h"

#include <algorithm>
#include <cmath>

#include "base/portable_math.h"

namespace turboloader::steps {
namespace {

using portable::cos_degrees;
using portable::sin_degrees;

Point middle_of(Size size) { return {size.width / 2.0, size.height / 2.0}; }

Point project(const Homography& m, double x, double y) {
  return {m[0] * x + m[1] * y + m[2], m[3] * x + m[4] * y + m[5]};
}

// The map with this linear part that takes `from` to `to`.
Homography taking(Point from, Point to, double a, double b, double c, double d) {
  const auto [x, y] = from;
  return {a, b, to.first - a * x - b * y, c, d, to.second - c * x - d * y, 0, 0};
}

// The map that takes four corners, clockwise from the top left, to those of a rectangle at the
// origin. It is the inverse of Heckbert's map from the unit square to a quadrilateral.
Homography straightening(const std::array<Point, 4>& corners, double width, double height) {
  const auto [x0, y0] = corners[0];
  const auto [x1, y1] = corners[1];
  const auto [x2, y2] = corners[2];
  const auto [x3, y3] = corners[3];
  const double bend_x = x0 - x1 + x2 - x3;
  const double bend_y = y0 - y1 + y2 - y3;
  const double area = (x1 - x2) * (y3 - y2) - (x3 - x2) * (y1 - y2);
  const double g = (bend_x * (y3 - y2) - bend_y * (x3 - x2)) / area;
  const double h = (bend_y * (x1 - x2) - bend_x * (y1 - y2)) / area;
  const double a = x1 - x0 + g * x1;
  const double b = x3 - x0 + h * x3;
  const double d = y1 - y0 + g * y1;
  const double e = y3 - y0 + h * y3;

  Homography m{width * (e - y0 * h),  width * (x0 * h - b),  width * (b * y0 - x0 * e),
               height * (y0 * g - d), height * (a - x0 * g), height * (x0 * d - a * y0),
               d * h - e * g,         b * g - a * h};
  // torchvision keeps them as float32.
  for (double& value : m) value = static_cast<float>(value / (a * e - b * d));
  return m;
}

}  // namespace

void RandomRotation::plan(Planner& planner, Draws draws) const {
  const double angle = uniform(degrees, draws);
  const auto tidy = [](double value) { return std::nearbyint(value * 1e15) / 1e15; };
  const double cos = tidy(cos_degrees(angle));
  const double sin = tidy(sin_degrees(angle));
  const Point pivot = center.value_or(middle_of(planner.size()));
  Homography m = taking(pivot, pivot, cos, -sin, sin, cos);

  const double width = planner.size().width;
  const double height = planner.size().height;
  Point size{width, height};
  Point slip;
  const bool is_quarter_turn = !center && (cos == 0 || sin == 0);
  if (expand && is_quarter_turn) {
    if (cos == 0) size = {height, width};
  } else if (expand) {
    const std::array corners{project(m, 0, 0), project(m, width, 0), project(m, width, height),
                             project(m, 0, height)};
    for (const auto axis : {&Point::first, &Point::second}) {
      const auto [low, high] =
          std::minmax({corners[0].*axis, corners[1].*axis, corners[2].*axis, corners[3].*axis});
      size.*axis = std::ceil(high) - std::floor(low);
      // The image lies in the middle of its whole pixels, and torchvision's boxes at their start.
      if (!center) slip.*axis = (high - low - size.*axis) / 2;
    }
  }
  const Point origin = project(m, (width - size.first) / 2, (height - size.second) / 2);
  m[2] = origin.first;
  m[5] = origin.second;
  const bool moves_whole_pixels = is_quarter_turn && (expand || sin == 0 || width == height);
  planner.warp(m, size.first, size.second,
               moves_whole_pixels ? Interpolation::kNearest : interpolation, border, false, slip);
}

void RandomAffine::plan(Planner& planner, Draws draws) const {
  const Size size = planner.size();
  const double angle = uniform(degrees, draws);
  const double right = std::nearbyint(draws.uniform(-1, 1) * translate.first * size.width);
  const double down = std::nearbyint(draws.uniform(-1, 1) * translate.second * size.height);
  const double zoom = uniform(scale, draws);
  const double along_x = uniform(shear_x, draws);
  const double along_y = uniform(shear_y, draws);

  // Shearing and then rotating is [a b; c d], whose determinant is 1.
  const double slope = sin_degrees(along_x) / cos_degrees(along_x);
  const double a = cos_degrees(angle - along_y) / cos_degrees(along_y);
  const double c = sin_degrees(angle - along_y) / cos_degrees(along_y);
  const double b = -(a * slope + sin_degrees(angle));
  const double d = cos_degrees(angle) - c * slope;
  const Point pivot = center.value_or(middle_of(size));
  planner.warp(taking({pivot.first + right, pivot.second + down}, pivot, d / zoom, -b / zoom,
                      -c / zoom, a / zoom),
               size.width, size.height, interpolation, border);
}

void RandomPerspective::plan(Planner& planner, Draws draws) const {
  const Size size = planner.size();
  const auto inset = [&](int length, bool from_the_end) {
    const int half = length / 2;
    const auto distance = static_cast<double>(draws.below(static_cast<int>(distortion * half) + 1));
    return from_the_end ? length - 1 - distance : distance;
  };
  std::array<Point, 4> corners;
  for (size_t n = 0; n < corners.size(); ++n) {
    corners[n].first = inset(size.width, n == 1 || n == 2);
    corners[n].second = inset(size.height, n >= 2);
  }
  const Homography m = straightening(corners, size.width - 1, size.height - 1);
  // No map exists if three corners lie on a line, as they must in a tiny image.
  if (std::all_of(m.begin(), m.end(), [](double value) { return std::isfinite(value); })) {
    planner.warp(m, size.width, size.height, interpolation, border);
  }
}

void Shear::plan(Planner& planner) const {
  planner.warp({1, slope.first, 0, slope.second, 1, 0, 0, 0}, planner.size().width,
               planner.size().height, interpolation, border);
}

void Shift::plan(Planner& planner) const {
  const auto [width, height] = planner.size();
  const auto right = static_cast<int>(static_cast<float>(distance.first * (is_share ? width : 1)));
  const auto down = static_cast<int>(static_cast<float>(distance.second * (is_share ? height : 1)));
  const Margins margins{std::max(right, 0), std::max(down, 0), std::max(-right, 0),
                        std::max(-down, 0)};
  planner.pad(margins, border);
  planner.crop({margins.right, margins.bottom, width, height});
}

}  // namespace turboloader::steps
