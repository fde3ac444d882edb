// Finds a scan's entry points without decoding it, which is most of a first epoch's work.
//
// Note: lanes
//
// Where a symbol begins depends on all before it, so one reader spends its time waiting for
// look-ups. But Huffman codes synchronise: a reader that starts at any bit soon falls into step
// with the true symbols, and then with the true blocks. So the scan is cut into a few *lanes* that
// take turns, each noting where it takes blocks to begin. The first lane is right. It reads on into
// the second until both have an MCU begin at one bit; from there the second is right, and so on.
// If they never agree, that only costs time.
//
// A turn has no branch to mispredict. One look-up steps over as many symbols as its index holds,
// and another gives the next state: the block in the MCU, and the coefficient in the block.
#pragma once

#include <optional>

#include "codecs/image/jpeg_scan.h"

namespace turboloader::jpeg {

// Fills an empty index, if all of the scan is in order. It equals what `walk_scan` finds.
std::optional<EntryIndex> build_index(const ScanData& data, const ScanLayout& layout,
                                      EntryIndex index, Scratch& buffer);

}  // namespace turboloader::jpeg
