#include "codecs/segmentation.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <utility>

#include "base/error.h"

namespace turboloader {
namespace {

constexpr size_t kWord = sizeof(int32_t);
constexpr int kSubpixels = 5;

struct Record {
  int32_t kind;
  Bytes words;

  bool is(SegmentationRecord other) const { return kind == static_cast<int32_t>(other); }
};

Record take_record(Bytes& left) {
  if (left.size() < 2 * kWord) throw DataError("the segmentations are cut short");
  const auto kind = load<int32_t>(data_of(left));
  const auto count = load<uint32_t>(data_of(left) + kWord);
  left.remove_prefix(2 * kWord);
  if (count > left.size() / kWord) throw DataError("the segmentations are cut short");
  const Bytes words = left.substr(0, count * kWord);
  left.remove_prefix(words.size());
  return {kind, words};
}

// Each character holds five bits, lowest first, and a sixth that says whether more follow. From
// the fourth on, a length is given as its difference from the one before the last.
std::vector<int64_t> decode_lengths(const int32_t* text, const int32_t* end) {
  std::vector<int64_t> lengths;
  while (text != end) {
    int64_t value = 0;
    int64_t unit = 1;
    int64_t digit = 0;
    do {
      digit = text == end ? -1 : int64_t{*text++} - '0';
      if (digit < 0 || digit > 63 || unit > INT32_MAX) {
        throw DataError("the counts of a run-length mask are damaged");
      }
      value += (digit & 31) * std::exchange(unit, unit * 32);
    } while ((digit & 32) != 0);
    if ((digit & 16) != 0) value -= unit;
    lengths.push_back(value + (lengths.size() > 2 ? lengths[lengths.size() - 2] : 0));
  }
  return lengths;
}

// An Edge is walked along its longer axis, and the other coordinate is rounded at each step. These
// operations decide ties as pycocotools does.
class Edge {
 public:
  Edge(std::array<int64_t, 2> from, std::array<int64_t, 2> to)
      : is_steep_(std::abs(to[1] - from[1]) > std::abs(to[0] - from[0])) {
    const size_t along = is_steep_ ? 1 : 0;
    if (from[along] > to[along]) std::swap(from, to);
    begin_ = from[along];
    steps_ = to[along] - from[along];
    offset_ = static_cast<double>(from[1 - along]);
    slope_ = static_cast<double>(to[1 - along] - from[1 - along]) / static_cast<double>(steps_);
  }

  // Returns the lesser y of the step that goes between x and x + 1. There must be such a step.
  int64_t crossing(int64_t x) const {
    if (!is_steep_) return std::min(other(x - begin_), other(x + 1 - begin_));
    int64_t before = 0;
    for (int64_t after = steps_; after - before > 1;) {
      const int64_t middle = (before + after) / 2;
      ((other(middle) > x) == (slope_ > 0) ? after : before) = middle;
    }
    return begin_ + before;
  }

 private:
  int64_t other(int64_t step) const {
    const double shifted = offset_ + slope_ * static_cast<double>(step) + 0.5;
    return static_cast<int64_t>(shifted);
  }

  bool is_steep_;
  int64_t begin_;
  int64_t steps_;
  double offset_;
  double slope_;
};

// Returns the number of the first pixel whose middle fifth is at `at` or later.
int64_t first_pixel_from(int64_t at, int length) {
  return std::min<int64_t>(divide_up<int64_t>(std::max<int64_t>(at - 2, 0), kSubpixels), length);
}

}  // namespace

std::vector<Bytes> split_segmentations(Bytes words) {
  std::vector<Bytes> objects;
  while (!words.empty()) {
    if (take_record(words).is(SegmentationRecord::kObject)) {
      objects.push_back(words.substr(0, 0));
    } else if (!objects.empty()) {
      const uint8_t* const first = data_of(objects.back());
      objects.back() = as_bytes(first, static_cast<size_t>(data_of(words) - first));
    }
  }
  return objects;
}

MaskPainter::MaskPainter(Size image, const Rect& region, uint8_t* pixels)
    : image_(image), region_(region), pixels_(pixels) {
  std::fill_n(pixels, static_cast<size_t>(region.width) * region.height, 0);
}

void MaskPainter::add(Bytes records, uint8_t bit) {
  runs_.clear();
  std::vector<int32_t> words;
  while (!records.empty()) {
    const Record record = take_record(records);
    words.resize(record.words.size() / kWord);
    copy_bytes(record.words.data(), record.words.size(), words.data());
    if (record.is(SegmentationRecord::kPolygon)) {
      add_polygon(words);
    } else {
      add_runs(words, record.is(SegmentationRecord::kCodedRuns));
    }
  }
  std::sort(runs_.begin(), runs_.end(), [](Run a, Run b) { return a.begin < b.begin; });
  int64_t painted = 0;  // An object's polygons may overlap.
  for (const auto [begin, end] : runs_) {
    if (end > painted) mark_ends({std::max(begin, std::exchange(painted, end)), end}, bit);
  }
}

// The outline crosses the middle of each column an even number of times.
void MaskPainter::add_polygon(const std::vector<int32_t>& coordinates) {
  const size_t count = coordinates.size() / 2;
  const auto vertex = [&](size_t n) {
    return std::array<int64_t, 2>{coordinates[n % count * 2], coordinates[n % count * 2 + 1]};
  };
  std::vector<int64_t> crossings;
  for (size_t n = 0; n < count; ++n) {
    const auto [left, right] = std::minmax({vertex(n)[0], vertex(n + 1)[0]});
    const int64_t first = std::max<int64_t>(first_pixel_from(left, image_.width), region_.left);
    const int64_t end = first_pixel_from(right, region_.left + region_.width);
    if (first >= end) continue;
    const Edge edge(vertex(n), vertex(n + 1));
    for (int64_t column = first; column < end; ++column) {
      const int64_t row = first_pixel_from(edge.crossing(column * kSubpixels + 2), image_.height);
      crossings.push_back(column * image_.height + row);
    }
  }
  std::sort(crossings.begin(), crossings.end());
  for (size_t n = 0; n + 1 < crossings.size(); n += 2) {
    runs_.push_back({crossings[n], crossings[n + 1]});
  }
}

void MaskPainter::add_runs(const std::vector<int32_t>& words, bool is_coded) {
  if (words.size() < 2) throw DataError("a run-length mask has no size");
  if (const Size size{words[1], words[0]}; !(size == image_)) {
    throw DataError("a run-length mask has " + to_string(size) + " pixels, but the image has " +
                    to_string(image_));
  }
  const int32_t* const end = words.data() + words.size();
  const std::vector<int64_t> lengths = is_coded ? decode_lengths(words.data() + 2, end)
                                                : std::vector<int64_t>(words.data() + 2, end);
  const int64_t total = int64_t{image_.width} * image_.height;
  int64_t at = 0;
  for (size_t n = 0; n < lengths.size(); at += lengths[n++]) {
    if (lengths[n] < 0 || lengths[n] > total - at) {
      throw DataError("the counts of a run-length mask do not fit its " + to_string(image_) +
                      " pixels");
    }
    if (n % 2 == 1) runs_.push_back({at, at + lengths[n]});
  }
}

void MaskPainter::mark_ends(Run run, uint8_t bit) {
  const int64_t height = image_.height;
  const int64_t first = std::max<int64_t>(run.begin / height, region_.left);
  const int64_t end = std::min<int64_t>(divide_up(run.end, height), region_.left + region_.width);
  for (int64_t column = first; column < end; ++column) {
    for (const int64_t at : {run.begin, run.end}) {
      const int64_t row = std::max<int64_t>(at - column * height - region_.top, 0);
      if (row < region_.height) pixels_[row * region_.width + column - region_.left] ^= bit;
    }
  }
}

void MaskPainter::finish() {
  const size_t width = region_.width;
  for (int y = 1; y < region_.height; ++y) {
    uint8_t* __restrict row = pixels_ + y * width;
    const uint8_t* __restrict above = row - width;
    for (size_t x = 0; x < width; ++x) row[x] ^= above[x];
  }
}

}  // namespace turboloader
