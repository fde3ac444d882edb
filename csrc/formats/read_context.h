#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "base/costs.h"
#include "codecs/bytes/chain.h"
#include "codecs/example.h"
#include "formats/chunk_cache.h"
#include "formats/records/tar.h"
#include "io/file_window.h"
#include "io/small_reads.h"

namespace turboloader {

// ReadOptions holds what the threads of an epoch have in common.
struct ReadOptions {
  uint64_t max_bytes = kDefaultMaxBytes;  // This limits a decoded sample or chunk.
  std::shared_ptr<ChunkCache> chunks;
  std::shared_ptr<remote::Reads> remote = std::make_shared<remote::Reads>();

  // A file or a record may well be larger than what it decodes to, so a tight limit spares it.
  uint64_t max_stored_bytes() const { return std::max(max_bytes, kDefaultMaxBytes); }
};

// The record in hand. It is read and split once, for all the fields that come from it.
struct OpenRecord {
  const void* owner = nullptr;
  uint64_t index = 0;
  std::shared_ptr<const Chunk> chunk;
  Bytes payload;
  std::vector<NamedFeature> features;
  std::vector<TarMember> members;
};

// A ReadContext holds what one thread keeps from read to read.
struct ReadContext : Meter, ReadOptions {
  explicit ReadContext(ReadOptions options = {}) : ReadOptions(std::move(options)) {}

  ChunkCache::Recent recent_chunks;
  OpenFiles files{remote::Session(remote)};
  SmallReads small_reads;
  FileWindow record_bytes{files, *this};
  FileWindow heap_bytes{files, *this};
  OpenRecord record;
  bool is_in_order = false;  // The CPU then sees for itself what comes next.

  // These buffers are in the order in which a value passes through them.
  Scratch stored;
  Chain::Buffers between_codecs;
  Scratch chunk;
  std::string inflated;
  Scratch packed;
  Scratch value;
  Scratch converted;
  std::shared_ptr<void> foreign;

  void read(const File& file, uint64_t offset, size_t count, uint8_t* out) {
    file.read(offset, count, out);
    costs.bytes_read += count;
    charge(kRead);
  }
};

}  // namespace turboloader
