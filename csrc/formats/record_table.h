#pragma once

#include <cstdint>

#include "base/bytes.h"

namespace turboloader {

// A source whose samples are each one run of bytes. Immutable, and shared by all threads.
class RecordTable {
 public:
  virtual ~RecordTable() = default;

  virtual uint64_t size() const = 0;

  // The result may live in `buffer`. Throws DataError, also for a record of over `max_bytes`.
  virtual Bytes read(uint64_t index, uint64_t max_bytes, Scratch& buffer) const = 0;
};

}  // namespace turboloader
