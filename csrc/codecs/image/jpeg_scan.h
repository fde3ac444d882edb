// The coefficients of a window of a sequential JPEG, from its one scan.
//
// There are two ways to them. Without an index, the scan is walked from its start, stepping over
// the blocks outside the window and noting entry points on the way. With one, each row of the
// window begins at the entry point before it, and several rows take turns, so that one's look-up
// runs while the others wait for theirs.
//
// Both take well-formed streams only. At anything else they give up, and libjpeg starts again.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "codecs/image/jpeg_huffman.h"
#include "codecs/image/jpeg_index.h"
#include "kernels/kernels.h"

namespace turboloader::jpeg {

using Block = int16_t[64];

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

// Gives the MCUs of a window one by one, in the order of the scan.
class McuSource {
 public:
  virtual ~McuSource() = default;

  // Reads into blocks that are zero. It does nothing after a failure.
  virtual void read(Block* const* blocks) = 0;

  // After a failure, what was read cannot be trusted.
  bool failed() const { return failed_; }

 protected:
  bool failed_ = false;
};

class ScanWalker : public McuSource {
 public:
  // `window` is in MCUs. `index`, if any, is empty.
  ScanWalker(const ScanData& data, const ScanLayout& layout, const Rect& window,
             std::optional<EntryIndex> index);

  void read(Block* const* blocks) override;

  // Walks the rest of the scan, and gives the index if all of it was in order.
  std::optional<EntryIndex> finish() &&;

 private:
  template <Keep kKeep>
  void read_next(Block* const* blocks);
  void skip_to(int column, int row);
  void restart();

  const ScanData& data_;
  const ScanLayout& layout_;
  Rect window_;
  std::optional<EntryIndex> index_;
  BitReader reader_;
  DcValues dc_{};
  int column_ = 0;
  int row_ = 0;
  int next_entry_ = 0;  // This is a column of MCUs.
  int until_restart_;
  size_t restarts_ = 0;
};

class IndexedScan : public McuSource {
 public:
  IndexedScan(const ScanData& data, const ScanLayout& layout, const Rect& window, EntryIndex index,
              Scratch& buffer);

  void read(Block* const* blocks) override;

 private:
  void read_rows();

  const ScanData& data_;
  const ScanLayout& layout_;
  Rect window_;  // This is the part that is still to be read.
  EntryIndex index_;
  size_t lead_blocks_;  // These lie between a row's entry point and the window.
  size_t row_blocks_;   // These run from there to the window's right edge.
  Unzigzag* unzigzag_ = active_kernels().unzigzag;
  Block* rows_;  // They are zeroed again once they have been handed out.
  Block* next_ = nullptr;
  Block* row_end_ = nullptr;
  Block* rows_end_ = nullptr;
};

}  // namespace turboloader::jpeg
