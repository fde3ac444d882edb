// What is to be done to one image, with every random choice made. A plan is plain data: it is drawn
// from the image's size alone, before decoding, and says nothing of who will carry it out.
#pragma once

#include <cstdint>
#include <vector>

#include "base/image.h"

namespace turboloader {

enum class Interpolation : uint8_t { kNearest, kBilinear, kBicubic };
enum class PadMode : uint8_t { kConstant, kEdge, kReflect, kSymmetric };
enum class Layout : uint8_t { kPlanar, kInterleaved };  // C,H,W and H,W,C

// One value for each channel, or one for all.
struct PerChannel {
  std::vector<float> values{0};

  bool fits(size_t channels) const { return values.size() == 1 || values.size() == channels; }
  float operator[](size_t channel) const { return values[values.size() == 1 ? 0 : channel]; }
};

struct Border {
  PadMode mode = PadMode::kConstant;
  PerChannel fill;
};

struct Normalization {
  PerChannel mean;
  PerChannel deviation{{1}};
};

// A run of pixels along one axis, read forwards or backwards.
struct Span {
  int begin = 0;
  int length = 0;
  bool mirrored = false;

  // `count` of its pixels from `offset` on, counted in its own direction.
  Span part(int offset, int count) const {
    return {begin + (mirrored ? length - offset - count : offset), count, mirrored};
  }
};

// Take `source` from the input, make `extent` pixels of it, and keep `window` of those.
struct Axis {
  Span source;
  int extent = 0;
  int pad_before = 0;
  Span window;

  static Axis identity(Span source) { return {source, source.length, 0, {0, source.length}}; }
};

// One trip over the pixels: crop and flip, resize or pad, crop and flip, convert, normalise.
struct Pass {
  enum class Kind : uint8_t { kCopy, kResize, kPad };

  Kind kind = Kind::kCopy;
  Axis x;
  Axis y;
  Interpolation interpolation = Interpolation::kNearest;  // For kResize.
  Border border;                                          // For kPad.
  bool normalizes = false;
  Normalization normalization;
  ImageInfo output;  // uint8 that becomes a float type is divided by 255.
};

struct Plan {
  std::vector<Pass> passes;  // At least one.
  Layout layout = Layout::kInterleaved;

  const ImageInfo& output() const { return passes.back().output; }
};

}  // namespace turboloader
