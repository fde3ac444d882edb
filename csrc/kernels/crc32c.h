#pragma once

#include <cstdint>

#include "base/bytes.h"

namespace turboloader {

// The Castagnoli checksum, with the CPU's own instruction where it has one.
uint32_t crc32c(Bytes bytes);

uint32_t crc32c_scalar(Bytes bytes);

}  // namespace turboloader
