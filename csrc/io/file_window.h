#pragma once

#include <cstdint>

#include "base/byte_source.h"
#include "base/costs.h"
#include "io/open_files.h"

namespace turboloader {

// A FileWindow reads a part of a file through a buffer, so that neighbouring small fetches cost one
// read.
class FileWindow : public ByteSource {
 public:
  FileWindow(OpenFiles& files, Meter& meter) : files_(files), meter_(meter) {}

  // Makes later fetches come from `file` up to `end`, in reads of at least `read_ahead` bytes.
  void attach(const FileRef& file, uint64_t end, size_t read_ahead);
  // Makes later fetches come from bytes that are in memory already, and that stand at `offset`.
  void attach(Bytes bytes, uint64_t offset);

  Bytes fetch(uint64_t offset, size_t count) override;

 private:
  OpenFiles& files_;
  Meter& meter_;
  const FileRef* file_ = nullptr;
  uint64_t end_ = 0;
  size_t read_ahead_ = 0;
  Bytes held_;
  uint64_t held_offset_ = 0;
  Scratch buffer_;
};

}  // namespace turboloader
