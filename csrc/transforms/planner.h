#pragma once

#include <cstdint>

#include "transforms/plan.h"

namespace turboloader {

struct Margins {
  int left = 0;
  int top = 0;
  int right = 0;
  int bottom = 0;
};

// Takes operations in the user's order and fuses them into as few passes as give the same bits.
// An operation that cannot apply to the image throws DataError.
class Planner {
 public:
  explicit Planner(const ImageInfo& input);

  // The size after the operations so far.
  Size size() const { return plan_.output().size; }

  void crop(const Rect& rect);
  void flip_horizontally();
  void flip_vertically();
  void resize(int64_t width, int64_t height, Interpolation interpolation);
  void pad(const Margins& margins, const Border& border);  // A negative margin crops.
  void to_float();
  void normalize(const Normalization& normalization);

  // Floats leave as `float_type`. No pass may make more than `max_bytes`.
  Plan finish(DType float_type, Layout layout, uint64_t max_bytes) &&;

 private:
  Pass& current() { return plan_.passes.back(); }
  void add_pass(ImageInfo input);
  Pass& reshape(Pass::Kind kind, int64_t width, int64_t height);
  void check_channels(const PerChannel& values, const char* what) const;

  Plan plan_;
  bool converted_ = false;  // The current pass has changed the values, and not only moved them.
};

}  // namespace turboloader
