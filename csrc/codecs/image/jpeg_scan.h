// The coefficients of a window of a sequential JPEG, from its one scan.
//
// Each row of the window begins at the entry point before it, and several rows take turns, so that
// one's look-up runs while the others wait for theirs. Only a well-formed scan gets entry points.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "codecs/image/jpeg_huffman.h"
#include "codecs/image/jpeg_index.h"
#include "codecs/image/jpeg_pixels.h"

namespace turboloader::jpeg {

struct ScanLayout {
  struct BlockTables {
    const HuffmanTable* dc;
    const HuffmanTable* ac;
    int component;
  };

  std::deque<HuffmanTable> tables;
  std::vector<BlockTables> blocks;  // There is one for each block of an MCU.
  Size mcus;
  int restart_interval = 0;  // This counts MCUs. It is 0 if there are no restarts.
};

// ScanData is a scan's entropy-coded data, without its stuffing and markers.
class ScanData {
 public:
  // Reads the data that `rest` begins with. Returns nothing unless it runs to the end-of-image
  // marker past nothing but restart markers in their order.
  static std::optional<ScanData> read(Bytes rest, Scratch& buffer);

  const uint8_t* data = nullptr;  // Followed by enough zeros for any block.
  size_t bits = 0;
  std::vector<size_t> restarts;  // The positions at which markers stood.
};

// Fills an empty index by reading the scan from its start, if all of it is in order.
std::optional<EntryIndex> walk_scan(const ScanData& data, const ScanLayout& layout,
                                    EntryIndex index);

class IndexedScan {
 public:
  // `window` is in MCUs.
  IndexedScan(const ScanData& data, const ScanLayout& layout, const Rect& window, EntryIndex index,
              Scratch& buffer);

  // Returns the blocks of the window's next row, which the caller must zero again. They are
  // followed by kBlockGroup MCUs of zeros. If the index was wrong, they may be too, and `failed` is
  // set.
  Block* next_row();

  bool failed() const { return failed_; }

 private:
  void read_rows();

  const ScanData& data_;
  const ScanLayout& layout_;
  Rect window_;  // This is the part that is still to be read.
  EntryIndex index_;
  size_t lead_blocks_;  // These lie between a row's entry point and the window.
  size_t row_blocks_;   // These run from there to the window's right edge.
  size_t row_pitch_;
  Block* rows_;
  size_t handed_out_ = 0;
  bool failed_ = false;
};

}  // namespace turboloader::jpeg
