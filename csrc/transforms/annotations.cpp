#include "transforms/annotations.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

namespace turboloader {
namespace {

// A box that touches an edge may pass it once its numbers are rounded for a text file, and
// SanitizeBoundingBoxes would then remove it.
double snap_to_edge(double share) {
  constexpr double kRoundingError = 1e-3;
  const double inside = std::clamp(share, 0.0, 1.0);
  return std::abs(share - inside) <= kRoundingError ? inside : share;
}

// Replaces each coordinate of the boxes by `change(coordinate, axis)`, where x is axis 0.
template <class Change>
void change_boxes(std::vector<BoundingBox>& boxes, Change change) {
  for (BoundingBox& box : boxes) {
    for (size_t i = 0; i < box.bounds.size(); ++i) box.bounds[i] = change(box.bounds[i], i % 2);
  }
}

// Returns the point that `m` takes to (x, y).
std::pair<double, double> invert(const Homography& m, double x, double y) {
  const double a = m[0] - x * m[6];
  const double b = m[1] - x * m[7];
  const double c = m[3] - y * m[6];
  const double d = m[4] - y * m[7];
  const double determinant = a * d - b * c;
  return {(d * (x - m[2]) - b * (y - m[5])) / determinant,
          (a * (y - m[5]) - c * (x - m[2])) / determinant};
}

}  // namespace

Bounds from_format(BoxFormat format, const std::array<double, 4>& values) {
  const auto [a, b, c, d] = values;
  switch (format) {
    case BoxFormat::kXywh:
      return {a, b, a + c, b + d};
    case BoxFormat::kCxcywh:
      return {a - c / 2, b - d / 2, a + c / 2, b + d / 2};
    case BoxFormat::kYxyx:
      return {b, a, d, c};
    default:
      return values;
  }
}

std::array<double, 4> to_format(BoxFormat format, const Bounds& bounds) {
  const auto [left, top, right, bottom] = bounds;
  switch (format) {
    case BoxFormat::kXywh:
      return {left, top, right - left, bottom - top};
    case BoxFormat::kCxcywh:
      return {(left + right) / 2, (top + bottom) / 2, right - left, bottom - top};
    case BoxFormat::kYxyx:
      return {top, left, bottom, right};
    default:
      return bounds;
  }
}

void Annotations::convert_to_pixels(Size image) {
  if (std::exchange(has_normalized_boxes, false)) {
    change_boxes(boxes, [=](double share, size_t axis) {
      return snap_to_edge(share) * (axis == 0 ? image.width : image.height);
    });
  }
  if (std::exchange(has_normalized_points, false)) {
    for (Keypoint& point : points) {
      point.x *= image.width;
      point.y *= image.height;
    }
  }
}

void Annotations::translate(double right, double down) {
  change_boxes(boxes, [=](double at, size_t axis) { return at + (axis == 0 ? right : down); });
  for (Keypoint& point : points) {
    point.x += right;
    point.y += down;
  }
}

void Annotations::scale(double across, double down) {
  change_boxes(boxes, [=](double at, size_t axis) { return at * (axis == 0 ? across : down); });
  for (Keypoint& point : points) {
    point.x *= across;
    point.y *= down;
  }
}

// To torchvision, a box's coordinates are the edges of pixels, and a point's are their numbers.
void Annotations::flip(bool is_vertical, Size image) {
  const size_t axis = is_vertical ? 1 : 0;
  const double length = is_vertical ? image.height : image.width;
  for (BoundingBox& box : boxes) {
    const double begin = std::exchange(box.bounds[axis], length - box.bounds[axis + 2]);
    box.bounds[axis + 2] = length - begin;
  }
  for (Keypoint& point : points) {
    double& at = is_vertical ? point.y : point.x;
    at = length - 1 - at;
    point.is_mirrored ^= true;
  }
}

void Annotations::warp(const Homography& map) {
  for (BoundingBox& box : boxes) {
    Bounds around{HUGE_VAL, HUGE_VAL, -HUGE_VAL, -HUGE_VAL};
    for (size_t corner = 0; corner < 4; ++corner) {
      const auto [x, y] = invert(map, box.bounds[corner % 2 * 2], box.bounds[corner / 2 * 2 + 1]);
      around = {std::min(around[0], x), std::min(around[1], y), std::max(around[2], x),
                std::max(around[3], y)};
    }
    box.bounds = around;
  }
  for (Keypoint& point : points) std::tie(point.x, point.y) = invert(map, point.x, point.y);
}

void Annotations::clip(Size image) {
  change_boxes(boxes, [=](double at, size_t axis) {
    return std::clamp<double>(at, 0, axis == 0 ? image.width : image.height);
  });
  for (Keypoint& point : points) {
    point.is_cut_off |=
        point.x < 0 || point.y < 0 || point.x > image.width || point.y > image.height;
  }
}

}  // namespace turboloader
