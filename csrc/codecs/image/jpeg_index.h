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
  size_t position = 0;  // This counts bits of the scan, without its stuffing and markers.
  DcValues dc{};
};

class EntryIndex {
 public:
  // Returns an empty index, as dense as `max_bytes` allows, or nothing if that leaves a row without
  // a point.
  static std::optional<EntryIndex> plan(Size mcus, size_t max_bytes, int least_spacing = 4);
  // Returns an empty index with a point at the start of each row.
  static EntryIndex of_rows(Size mcus);
  // Returns nothing unless the index fits a scan of so many MCUs and bits. An index that fits is
  // safe to use, though it may be wrong.
  static std::optional<EntryIndex> parse(std::string stored, Size mcus, size_t scan_bits);

  int spacing() const { return spacing_; }
  const std::string& stored() const { return stored_; }

  // The last point at or before that MCU.
  EntryPoint at(int column, int row) const;
  // The position of the first point after it, or else `end`.
  size_t after(int column, int row, size_t end) const;

  // Points must be added in order. Returns false if the point cannot be stored.
  bool add(const EntryPoint& point);

 private:
  EntryIndex(std::string stored, int spacing, Size mcus);

  size_t offset_of(int column, int row) const;
  size_t position_at(size_t offset) const;

  std::string stored_;
  int spacing_;
  size_t per_row_;
};

// Finds and keeps one file's index in a cache.
class CachedIndex {
 public:
  // `cache` may be null.
  CachedIndex(ContentCache* cache, Bytes file, Size mcus, int least_spacing = 4);

  // Returns an empty index that the cache would take, or nothing if the file is too small for one.
  const std::optional<EntryIndex>& empty() const { return empty_; }

  std::optional<EntryIndex> find(size_t scan_bits) const;
  void keep(const EntryIndex& index) const;

 private:
  Size mcus_;
  std::optional<EntryIndex> empty_;
  ContentCache* cache_;
  Fingerprint subject_;
};

}  // namespace turboloader::jpeg
