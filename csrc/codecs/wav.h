#pragma once

#include <memory>

#include "base/byte_source.h"
#include "codecs/sound.h"

namespace turboloader {

// Opens a WAV file of integers or floats, of `size` bytes. It gives null for any other file, and
// throws DataError for a damaged one. `file` must outlive the result.
std::unique_ptr<Sound> open_wav(ByteSource& file, uint64_t size);

}  // namespace turboloader
