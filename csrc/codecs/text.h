// Python makes the strings and objects, once for a batch. The checks are made here, on the workers,
// so that a bad sample can still be skipped or replaced. They throw DataError.
#pragma once

#include <cstdint>
#include <optional>

#include "base/bytes.h"

namespace turboloader {

void check_utf8(Bytes text);

// Accepts JSON as Python reads it, with NaN and Infinity.
void check_json(Bytes text);

// Decimal, with any white space around it. It gives nothing for other text, and never throws.
std::optional<int64_t> to_integer(Bytes text);

}  // namespace turboloader
