// What we read of a JPEG's structure ourselves, without libjpeg.
#pragma once

#include "base/bytes.h"

namespace turboloader {

// Whether entropy-coded data runs to the end-of-image marker, past nothing but restart markers.
// Only such a scan is sure to raise no error, so only there may decoding stop early.
bool scan_ends_cleanly(Bytes scan);

// The orientation from EXIF or else XMP, among the segments before the first scan; 1 if none.
int jpeg_orientation(Bytes header);

}  // namespace turboloader
