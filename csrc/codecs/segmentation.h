// Turns COCO's polygons and run lengths into the pixels that pycocotools gives for them.
//
// The segmentations of one image are a series of 32-bit words. Each record is a kind, a count, and
// that many words. _sources/annotated/coco_masks.py writes them, with polygons.h.
#pragma once

#include <cstdint>
#include <vector>

#include "base/bytes.h"
#include "base/image.h"

namespace turboloader {

enum class SegmentationRecord : uint8_t {
  kObject,     // It has no words, and begins an object, which is the union of the next records.
  kPolygon,    // The words are x and y of each vertex, in fifths of a pixel.
  kRuns,       // The words are a height, a width, and the lengths of runs of 0 and 1 in turn.
  kCodedRuns,  // The words are a height, a width, and the characters that spell such lengths.
};

// Returns the records of each object. Throws DataError if they are cut short.
std::vector<Bytes> split_segmentations(Bytes words);

// Paints up to eight objects into a region of an image, with one bit of a pixel for each.
class MaskPainter {
 public:
  // `pixels` has room for the region.
  MaskPainter(Size image, const Rect& region, uint8_t* pixels);

  // Throws DataError if the records are unsound, or are for an image of another size.
  void add(Bytes records, uint8_t bit);

  void finish();

 private:
  // A Run counts pixels down each column in turn.
  struct Run {
    int64_t begin;
    int64_t end;
  };

  void add_polygon(const std::vector<int32_t>& coordinates);
  void add_runs(const std::vector<int32_t>& words, bool is_coded);
  void mark_ends(Run run, uint8_t bit);

  Size image_;
  Rect region_;
  uint8_t* pixels_;  // Until `finish`, a bit is set where it differs from the one above.
  std::vector<Run> runs_;
};

}  // namespace turboloader
