// Entry points into a JPEG's scan: places where decoding can begin without what comes before.
//
// Each row of MCUs has one at its start and every `spacing` MCUs from there. Stored, an index is
// the spacing as 32 bits, and then 64 bits for each point: its position in 28, and above those
// three DC values in 12 each. All is little-endian.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/content_cache.h"
#include "base/image.h"

namespace turboloader::jpeg {

using DcValues = std::array<uint16_t, 4>;  // The running one of each component. They wrap round.

struct EntryPoint {
  size_t position = 0;  // In bits, of the scan without its stuffing and markers.
  DcValues dc{};
};

// Of a file, as the subject of its index.
Fingerprint fingerprint(Bytes bytes);

class EntryIndex {
 public:
  // An empty one, as dense as `max_bytes` allows; or none, if that is not a point for each row.
  static std::optional<EntryIndex> plan(Size mcus, size_t max_bytes);
  // None unless it fits a scan of so many MCUs and bits. It is then safe, though perhaps not true.
  static std::optional<EntryIndex> parse(std::string stored, Size mcus, size_t scan_bits);
  // The one in `cache`, if there is a memo.
  static std::optional<EntryIndex> find(ContentCache* cache, const Fingerprint& subject, Size mcus,
                                        size_t scan_bits);

  int spacing() const { return spacing_; }
  const std::string& stored() const { return stored_; }

  // The last point at or before that MCU.
  EntryPoint at(int column, int row) const;
  // The position of the first point after it, or else `end`.
  size_t after(int column, int row, size_t end) const;

  // In order. False if the point cannot be stored.
  bool add(const EntryPoint& point);

 private:
  EntryIndex(std::string stored, int spacing, Size mcus);

  size_t offset_of(int column, int row) const;
  size_t position_at(size_t offset) const;

  std::string stored_;
  int spacing_;
  size_t per_row_;
};

}  // namespace turboloader::jpeg
