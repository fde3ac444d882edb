#include "transforms/steps.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "base/error.h"

namespace turboloader::steps {
namespace {

// Python's round(): halves go to the even neighbour.
int round_to_even(double value) { return static_cast<int>(std::nearbyint(std::min(value, 1e9))); }

// It truncates, as torchvision does, but leaves a pixel.
int scaled(int length, double factor) {
  return static_cast<int>(std::clamp(length * factor, 1.0, 1e9));
}

double factor_to_fit(Size image, Size within) {
  return std::min(static_cast<double>(within.width) / image.width,
                  static_cast<double>(within.height) / image.height);
}

void resize_by(double factor, Interpolation interpolation, Planner& planner) {
  const auto [width, height] = planner.size();
  planner.resize(scaled(width, factor), scaled(height, factor), interpolation);
}

}  // namespace

Size draw_shape(Size image, Range share, Range ratio, Draws& draws) {
  const double area = static_cast<double>(image.width) * image.height * uniform(share, draws);
  const double aspect = draws.log_uniform(ratio.first, ratio.second);
  return {round_to_even(std::sqrt(area * aspect)), round_to_even(std::sqrt(area / aspect))};
}

Rect place_randomly(Size shape, Size image, Draws& draws) {
  const auto top = static_cast<int>(draws.below(image.height - shape.height + 1));
  const auto left = static_cast<int>(draws.below(image.width - shape.width + 1));
  return {left, top, shape.width, shape.height};
}

void Resize::plan(Planner& planner) const {
  planner.resize(size.width, size.height, interpolation);
}

void ResizeKeepingRatio::plan(Planner& planner) const {
  const auto [width, height] = planner.size();
  int64_t short_side = std::min(width, height);
  int64_t long_side = std::max(width, height);
  if (shorter != 0) {
    long_side = shorter * long_side / short_side;
    short_side = shorter;
  }
  if (max_size != 0 && (shorter == 0 || long_side > max_size)) {
    short_side = max_size * short_side / long_side;
    long_side = max_size;
  }
  if (width <= height) {
    planner.resize(short_side, long_side, interpolation);
  } else {
    planner.resize(long_side, short_side, interpolation);
  }
}

void RandomResize::plan(Planner& planner, Draws draws) const {
  const int shorter = shortest + static_cast<int>(draws.below(limit - shortest));
  ResizeKeepingRatio{shorter, 0, interpolation}.plan(planner);
}

void RandomShortestSize::plan(Planner& planner, Draws draws) const {
  const auto [width, height] = planner.size();
  const double shorter = shorter_sides[draws.below(shorter_sides.size())];
  const double most =
      max_size == 0 ? HUGE_VAL : factor_to_fit(planner.size(), {max_size, max_size});
  resize_by(std::min(shorter / std::min(width, height), most), interpolation, planner);
}

void ScaleJitter::plan(Planner& planner, Draws draws) const {
  resize_by(factor_to_fit(planner.size(), target) * uniform(scale, draws), interpolation, planner);
}

void LetterBox::plan(Planner& planner) const {
  const double factor = factor_to_fit(planner.size(), fit);
  const int width = std::max(round_to_even(planner.size().width * factor), 1);
  const int height = std::max(round_to_even(planner.size().height * factor), 1);
  planner.resize(width, height, interpolation);
  const auto left = static_cast<int>((size.width - width) * anchor.first);
  const auto top = static_cast<int>((size.height - height) * anchor.second);
  planner.pad({left, top, size.width - width - left, size.height - height - top}, border);
}

void CenterCrop::plan(Planner& planner) const {
  // The margins before and after the image along one axis; negative ones crop.
  const auto margins = [](int wanted, int length) {
    const int before =
        wanted > length ? (wanted - length) / 2 : -round_to_even((length - wanted) / 2.0);
    return std::pair{before, wanted - length - before};
  };
  const auto [left, right] = margins(size.width, planner.size().width);
  const auto [top, bottom] = margins(size.height, planner.size().height);
  planner.pad({left, top, right, bottom}, Border{});
}

void RandomCrop::plan(Planner& planner, Draws draws) const {
  Margins margins = padding;
  if (pad_if_needed) {
    const auto widen = [](int wanted, int length, int& before, int& after) {
      const int missing = std::max(wanted - (length + before + after), 0);
      before += missing;
      after += missing;
    };
    widen(size.width, planner.size().width, margins.left, margins.right);
    widen(size.height, planner.size().height, margins.top, margins.bottom);
  }
  planner.pad(margins, border);

  const Size image = planner.size();
  if (image.width < size.width || image.height < size.height) {
    throw DataError("RandomCrop needs at least " + to_string(size) + " pixels, but the image has " +
                    to_string(image) + "; resize it first, or pass pad_if_needed=True");
  }
  planner.crop(place_randomly(size, image, draws));
}

Rect RandomResizedCrop::choose(Size image, Draws draws) const {
  for (int attempt = 0; attempt < 10; ++attempt) {
    const Size crop = draw_shape(image, scale, ratio, draws);
    if (crop.width > 0 && crop.width <= image.width && crop.height > 0 &&
        crop.height <= image.height) {
      return place_randomly(crop, image, draws);
    }
  }
  // Nothing fitted: take the largest central crop of an allowed ratio.
  Size crop = image;
  const double aspect = static_cast<double>(image.width) / image.height;
  if (aspect < ratio.first) {
    crop.height = std::max(round_to_even(image.width / ratio.first), 1);
  } else if (aspect > ratio.second) {
    crop.width = std::max(round_to_even(image.height * ratio.second), 1);
  }
  return {(image.width - crop.width) / 2, (image.height - crop.height) / 2, crop.width,
          crop.height};
}

void RandomResizedCrop::plan(Planner& planner, Draws draws) const {
  planner.crop(choose(planner.size(), draws));
  planner.resize(size.width, size.height, interpolation);
}

void RandomFlip::plan(Planner& planner, Draws draws) const {
  if (draws.uniform() >= probability) return;
  if (vertical) {
    planner.flip_vertically();
  } else {
    planner.flip_horizontally();
  }
}

void RandomZoomOut::plan(Planner& planner, Draws draws) const {
  const double factor = uniform(zoom, draws);
  const int across = scaled(planner.size().width, factor) - planner.size().width;
  const int down = scaled(planner.size().height, factor) - planner.size().height;
  const auto left = static_cast<int>(across * draws.uniform());
  const auto top = static_cast<int>(down * draws.uniform());
  planner.pad({left, top, across - left, down - top}, border);
}

}  // namespace turboloader::steps
