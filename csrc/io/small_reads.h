#pragma once

#include <array>
#include <optional>

#include "base/bytes.h"
#include "base/costs.h"
#include "io/open_files.h"
#include "io/uring.h"

namespace turboloader {

// Small ranges that one thread reads together, ahead of their use: a call to the system costs as
// much as such a read. It is only a shortcut. Whatever is not found here is read as usual, and
// that is where errors show.
class SmallReads {
 public:
  static constexpr size_t kMaxCount = Uring::kMaxReads;

  void clear() { count_ = next_ = 0; }
  // `bounds` are the range's first byte and its end. They lie at a random place in a large table,
  // so they are not looked at until `fetch`.
  void want(const FileRef& file, const uint64_t* bounds);
  void fetch(OpenFiles& files, Meter& meter);

  // Ranges are to be asked for in the order in which they were wanted. Valid until `clear`.
  std::optional<Bytes> find(const FileRef& file, uint64_t offset, uint64_t size);

 private:
  static constexpr size_t kMaxBytes = 4096;

  struct PendingRead {
    uint64_t file;
    const uint64_t* bounds;
  };

  std::unique_ptr<Uring> ring_;
  bool is_possible_ = true;
  Scratch memory_;
  std::array<Uring::Read, kMaxCount> reads_{};
  std::array<PendingRead, kMaxCount> pending_{};  // After `fetch`, these correspond to `reads_`.
  size_t count_ = 0;
  size_t next_ = 0;
};

}  // namespace turboloader
