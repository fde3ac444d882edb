#pragma once

#include "base/array.h"

namespace turboloader {

// The numbers in a .npy file, which are in `bytes` or in `buffer`. Throws DataError, also for any
// other type: objects would have to be unpickled.
ArrayView decode_npy(Bytes bytes, Scratch& buffer);

}  // namespace turboloader
