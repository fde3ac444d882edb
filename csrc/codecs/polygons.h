// Reads COCO's polygons, which are most of an annotation file, into the records of segmentation.h.
#pragma once

#include <cstdint>
#include <vector>

#include "base/bytes.h"

namespace turboloader {

// `json` is valid JSON for a list of polygons, or for a lone polygon, as some tools write it.
// Throws DataError if it holds anything else.
std::vector<int32_t> polygon_records(Bytes json);

}  // namespace turboloader
