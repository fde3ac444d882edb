// Several reads for one call to the system, through Linux's io_uring.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace turboloader {

class Uring {
 public:
  static constexpr size_t kMaxReads = 64;

  struct Read {
    int descriptor;
    uint64_t offset;
    uint32_t size;
    uint8_t* out;
    bool is_done;  // All of its bytes were read.
  };

  // Returns null where the system lacks it or forbids it, as containers often do, or with
  // TURBOLOADER_IO_URING=0. It is for one thread of one process.
  static std::unique_ptr<Uring> create();

  virtual ~Uring() = default;

  // Returns when none is under way. After false, the ring must not be used again.
  virtual bool read(Read* reads, size_t count) = 0;
};

}  // namespace turboloader
