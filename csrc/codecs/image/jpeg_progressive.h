// Decodes a progressive JPEG one row of MCUs at a time.
//
// Note: progressive scans
//
// Each scan adds some bits of some coefficients to every block. libjpeg therefore holds the whole
// image's coefficients, and passes over them once for each scan. We keep a reader in each scan, and
// move them all through one row, which then is complete while it is still in the cache.
//
// The readers' states at the start of a row are entry points, as in a sequential JPEG. They are
// kept in an EntryIndex whose rows are the scans, and whose columns are the rows of MCUs.
#pragma once

#include <optional>
#include <vector>

#include "codecs/image/jpeg_index.h"
#include "codecs/image/jpeg_pixels.h"
#include "codecs/image/jpeg_progression.h"

namespace turboloader::jpeg {

class ProgressiveDecoder {
 public:
  ProgressiveDecoder(const Frame& frame, const Progression& progression, Scratch& buffer);

  // These give the shape of its index, and the greatest position in it.
  Size index_size() const { return {frame_.mcus().height, static_cast<int>(points_.size())}; }
  size_t bits() const { return progression_.scans.back().end; }

  // Reads the rows that `pixels` needs, from the entry points before them. False at damage.
  bool read_window(const EntryIndex& index, Reconstructor& pixels);

  // Reads all rows, and returns whether every scan was in order. It fills `index`, if there is one,
  // and resets it if a point does not fit.
  bool read_all(std::optional<EntryIndex>& index, Reconstructor& pixels);

 private:
  bool read_row(int row, Reconstructor& pixels);
  bool read_scan(const ProgressiveScan& scan, int row, EntryPoint& point);

  const Frame& frame_;
  const Progression& progression_;
  std::vector<EntryPoint> points_;  // This is where each scan has got to.
  size_t row_blocks_;
  Block* blocks_;
  std::vector<uint64_t> nonzeros_;  // For each block, a bit for each AC value that is not zero.
};

}  // namespace turboloader::jpeg
