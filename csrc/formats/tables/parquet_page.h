// Parses the header of a Parquet page, and the runs in which a page holds small integers.
#pragma once

#include <optional>
#include <vector>

#include "base/byte_source.h"

namespace turboloader::parquet {

enum class PageType : uint8_t { kData = 0, kIndex = 1, kDictionary = 2, kDataV2 = 3 };

// These are the encodings that we read.
constexpr uint32_t kPlain = 0;
constexpr uint32_t kPlainDictionary = 2;
constexpr uint32_t kRuns = 3;
constexpr uint32_t kRunsOfDictionary = 8;

struct PageHeader {
  // Throws DataError.
  static PageHeader read(ByteSource& file, uint64_t offset);

  PageType type = PageType::kIndex;
  uint64_t offset = 0;  // The page's content begins here.
  uint32_t stored_bytes = 0;
  uint32_t bytes = 0;
  std::optional<uint32_t> crc;
  uint32_t values = 0;  // This counts nulls too.
  uint32_t encoding = kPlain;
  uint32_t level_encoding = kRuns;
  // A page of version 2 begins with its levels, and compresses only the rest, if that.
  uint32_t repetition_bytes = 0;
  uint32_t definition_bytes = 0;
  bool is_compressed = true;
};

// Decodes `count` integers of `width` bits from runs that are repeated or packed. Throws DataError.
std::vector<uint32_t> read_runs(Bytes runs, unsigned width, size_t count);

}  // namespace turboloader::parquet
