// These functions read the parts of a JPEG's structure that we do not leave to libjpeg.
#pragma once

#include "base/bytes.h"

namespace turboloader::jpeg {

// Returns whether the entropy-coded data that `rest` begins with runs to the end-of-image marker
// past nothing but restart markers. Only such a scan is sure to raise no error, so only there may
// we stop early.
bool is_clean_scan(Bytes rest);

// Counts the scans that follow the one whose entropy-coded data `rest` begins with.
size_t count_further_scans(Bytes rest);

// The orientation from EXIF or else XMP, among the segments before the first scan; 1 if none.
int orientation(Bytes header);

}  // namespace turboloader::jpeg
