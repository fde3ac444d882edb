// Boxes and keypoints move with the image while its plan is drawn.
//
// They move step by step, as in torchvision, and not by one matrix for the whole plan. A box is
// clipped by each crop and widened by each warp, and later steps must not undo that.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/image.h"
#include "kernels/warp.h"

namespace turboloader {

// Bounds are the left, top, right and bottom of a part of an image. They may lie within pixels.
using Bounds = std::array<double, 4>;

inline Bounds bounds_of(const Rect& rect) {
  const double left = rect.left;
  const double top = rect.top;
  return {left, top, left + rect.width, top + rect.height};
}

enum class BoxFormat : uint8_t { kXyxy, kXywh, kCxcywh, kYxyx };

Bounds from_format(BoxFormat format, const std::array<double, 4>& values);
std::array<double, 4> to_format(BoxFormat format, const Bounds& bounds);

// An ObjectId says where an object's box, label and mask are stored.
struct ObjectId {
  size_t tile = 0;  // Only a mosaic has more than one.
  size_t row = 0;
};

struct BoundingBox {
  Bounds bounds;
  ObjectId id;
};

struct Keypoint {
  double x = 0;
  double y = 0;
  bool is_mirrored = false;  // It has been flipped an odd number of times.
  bool is_cut_off = false;   // It has been outside the image after some step.
};

struct Annotations {
  std::vector<BoundingBox> boxes;
  std::vector<Keypoint> points;
  // These say that coordinates are still shares of the image's sides, and not yet pixels.
  bool has_normalized_boxes = false;
  bool has_normalized_points = false;

  void convert_to_pixels(Size image);

  void translate(double right, double down);
  void scale(double across, double down);
  void flip(bool is_vertical, Size image);
  // `map` leads from the output to the input, as a warp's does.
  void warp(const Homography& map);

  // Clips the boxes to the image, and marks the points that lie outside it.
  void clip(Size image);

  template <class Predicate>
  void remove_boxes_if(Predicate is_unwanted) {
    std::vector<BoundingBox> kept;
    for (const BoundingBox& box : boxes) {
      if (!is_unwanted(box.bounds)) kept.push_back(box);
    }
    boxes = std::move(kept);
  }
};

}  // namespace turboloader
