// An Inflater reads a gzip or zlib stream of any length, and can start in the middle.
//
// Deflate refers back by at most 32 KiB. So at the start of any block, the position in bits and the
// last 32 KiB of output are all that it takes to go on.
#pragma once

#include <memory>
#include <string>

#include "base/byte_source.h"

struct z_stream_s;

namespace turboloader {

enum class Compression : uint8_t { kNone, kGzip, kZlib };

// Tells the compression from the first two bytes.
Compression compression_of(Bytes front);

class Inflater {
 public:
  static constexpr size_t kHistoryBytes = 32768;

  // Starts at the beginning of `input`.
  Inflater(ByteSource& input, Compression compression);
  // Starts at the beginning of a deflate block.
  Inflater(ByteSource& input, Compression compression, uint64_t bit, Bytes history);

  // Stops early at the start of a block. Throws DataError.
  size_t read(uint8_t* out, size_t count);

  bool at_end() const { return at_end_; }
  bool at_block() const;
  uint64_t bit() const;
  std::string history() const;  // Padded in front to kHistoryBytes.

 private:
  struct End {
    void operator()(z_stream_s* stream) const;
  };

  void start_next_member();

  ByteSource& input_;
  Compression compression_;
  std::unique_ptr<z_stream_s, End> stream_;
  uint64_t position_ = 0;
  bool entered_midway_ = false;
  bool at_end_ = false;
};

// Inflates all of a small stream. Throws DataError if it is damaged or exceeds `max_bytes`.
void inflate_all(Bytes compressed, uint64_t max_bytes, std::string& out);

}  // namespace turboloader
