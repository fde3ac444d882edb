#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "base/field_kind.h"
#include "transforms/plan.h"

namespace turboloader {

using Point = std::pair<double, double>;  // x and y

struct Margins {
  int left = 0;
  int top = 0;
  int right = 0;
  int bottom = 0;
};

enum class MaskHandling : uint8_t {
  kNone,
  kAsStored,
  kWidened,    // Integers become int64.
  kInstances,  // New pixels belong to no object, whatever the fill.
};

constexpr FieldKind kind_of(MaskHandling masks) {
  return masks == MaskHandling::kNone ? kImageKind : kMaskKind;
}

// Takes operations in the user's order and fuses them into as few passes as give the same bits.
// An operation that cannot apply to the image throws DataError.
//
// A mask takes the same operations, and ignores those that change values. Since its pixels are
// then only moved, a value of any type can travel as that many channels of uint8.
class Planner {
 public:
  Planner(const ImageInfo& input, MaskHandling masks, Annotations annotations = {});

  // The image after the operations so far.
  const ImageInfo& image() const { return image_; }
  Size size() const { return image_.size; }
  Annotations& annotations() { return plan_.annotations; }

  void crop(const Rect& rect);
  void flip_horizontally();
  void flip_vertically();
  void resize(int64_t width, int64_t height, Interpolation interpolation);
  // Resizes a part of the image. Without `vertical_first`, the sizes decide the order of the axes.
  void resize(int64_t width, int64_t height, Interpolation interpolation, const Bounds& box,
              std::optional<bool> vertical_first);
  void pad(const Margins& margins, const Border& border);  // A negative margin crops.
  // The annotations move further by `slip`.
  void warp(const Homography& m, double width, double height, Interpolation interpolation,
            const Border& border, bool is_exact = false, Point slip = {});

  void blur(Size kernel, double sigma);
  void look_up(const LevelTable& table);
  void recolor(Effect effect);
  void add_noise(const effects::AddNoise& noise);
  void erase(const Erasure& erasure);
  void to_float();
  void normalize(const Normalization& normalization);

  // Floats leave as `float_type`. No pass may make more than `max_bytes`.
  Plan finish(DType float_type, Layout layout, uint64_t max_bytes) &&;

 private:
  Interpolation allowed(Interpolation asked) const {
    return field_.interpolates ? asked : Interpolation::kNearest;
  }
  Pass& last() { return plan_.passes.back(); }
  void add_pass();
  void keep(const Rect& rect);
  Pass& open_pass();
  Pass& reshape(Pass::Resampling kind, int64_t width, int64_t height);
  void add_effect(Effect effect);
  PerChannel fill_of(const Border& border) const;
  void check_channels(const PerChannel& values, const char* what) const;

  FieldKind field_;
  bool fills_with_zero_;
  Plan plan_;
  ImageInfo image_;
  bool converted_ = false;  // The last pass has changed the values, and not only moved them.
};

}  // namespace turboloader
