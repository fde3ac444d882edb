// A plan says what is to be done to one image, with every random choice made. It is plain data: it
// is drawn from the image's size alone, before decoding, and says nothing of who will carry it out.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/array.h"
#include "transforms/annotations.h"
#include "transforms/effects.h"

namespace turboloader {

enum class PadMode : uint8_t { kConstant, kEdge, kReflect, kSymmetric };
enum class Layout : uint8_t { kPlanar, kInterleaved };  // C,H,W and H,W,C

struct Border {
  PadMode mode = PadMode::kConstant;
  PerChannel fill;
  double mask_fill = 0;
};

struct Normalization {
  PerChannel mean;
  PerChannel deviation{{1}};
};

// A PixelRange is a run of pixels along one axis, read forwards or backwards.
struct PixelRange {
  int begin = 0;
  int length = 0;
  bool mirrored = false;

  // `count` of its pixels from `offset` on, counted in its own direction.
  PixelRange part(int offset, int count) const {
    return {begin + (mirrored ? length - offset - count : offset), count, mirrored};
  }
};

// An Interval is a stretch of one axis whose ends may lie within pixels.
struct Interval {
  double begin = 0;
  double length = 0;
};

// Take `source` from the input, make `extent` pixels of it, and keep `window` of those.
struct Axis {
  PixelRange source;
  int extent = 0;
  int margin = 0;  // A pad puts so much before the source, or a blur reaches so far.
  PixelRange window;
  // A resize may cover only this part of the source, counted in the source's direction. Its taps
  // still reach as far as the source does.
  std::optional<Interval> region = std::nullopt;

  Interval covered() const {
    return region.value_or(Interval{0, static_cast<double>(source.length)});
  }

  static Axis identity(PixelRange source) { return {source, source.length, 0, {0, source.length}}; }
};

struct Erasure {
  // A Grid erases only squares, which repeat with a period. It begins before the rectangle.
  struct Grid {
    int period = 0;  // 0: there is no grid.
    int side = 0;
    int left = 0;
    int top = 0;
  };

  Rect rect;
  PerChannel value;
  std::optional<Key> noise;  // Normal noise, in place of the value.
  Grid grid{};
};

// A Pass is one trip over the pixels: crop and flip; resize, pad or blur; crop and flip; convert;
// normalise. Then come its erasures, and then its effects.
struct Pass {
  enum class Resampling : uint8_t { kCopy, kResize, kPad, kBlur };

  Resampling kind = Resampling::kCopy;
  Axis x;
  Axis y;
  Interpolation interpolation = Interpolation::kNearest;  // Only kResize uses this.
  bool vertical_first = false;                            // Only kResize of uint8 uses this.
  Border border;                                          // Only kPad uses this.
  double sigma = 0;                                       // Only kBlur uses this.
  bool normalizes = false;
  Normalization normalization;
  ImageInfo output;  // uint8 that becomes a float type is divided by 255.
  std::vector<Erasure> erasures;
  std::vector<Effect> effects;

  // Pillow weights colours by their opacity, so that invisible pixels do not bleed into the rest.
  bool weighs_by_alpha(const ImageInfo& input) const {
    return input.has_alpha && kind == Resampling::kResize &&
           interpolation != Interpolation::kNearest;
  }
};

inline ImageInfo as_bytes(const ImageInfo& mask) {
  return {mask.size, static_cast<int>(size_of(mask.dtype))};
}

struct Plan {
  std::vector<Pass> passes;              // There is at least one.
  Layout layout = Layout::kInterleaved;  // Planar, if the last pass has effects.
  std::optional<DType> mask_type;        // This is set for a mask, which the passes see `as_bytes`.
  Annotations annotations{};             // They are as the steps have left them.

  ImageInfo output() const {
    ImageInfo image = passes.back().output;
    for (const Effect& effect : passes.back().effects) image = after(effect, image);
    return image;
  }

  // Returns the type and shape of the output as an array.
  ArraySpec output_spec() const;

  // The largest power of two, up to `most`, by which the input could shrink and still hold a pixel
  // for each that the first pass makes.
  int possible_reduction(int most) const;

  // Has it take the same part of an input that is `by` times smaller.
  void reduce_input(int by);
};

}  // namespace turboloader
