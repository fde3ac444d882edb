#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "base/costs.h"
#include "base/random.h"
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
  Key lone_key{};  // A sample that is read by itself, outside an epoch, draws from this.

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
  Key sample_key;            // A reader that draws at random does so from this.

  // These buffers are in the order in which a value passes through them.
  remote::TransferPtr answer;
  Scratch stored;
  Chain::Buffers between_codecs;
  Scratch chunk;
  std::string inflated;
  Scratch packed;
  Scratch value;
  Scratch converted;
  std::shared_ptr<void> foreign;
  std::vector<Scratch> spares;  // See BorrowedScratch.

  void read(const File& file, uint64_t offset, size_t count, uint8_t* out) {
    file.read(offset, count, out);
    costs.bytes_read += count;
    charge(kRead);
  }

  // The result is valid until the next fetch, or until `stored` is used.
  Bytes fetch(const File& file, uint64_t offset, size_t count) {
    if (const std::optional<Bytes> borrowed = file.borrow(offset, count, answer)) {
      costs.bytes_read += count;
      charge(kRead);
      return *borrowed;
    }
    uint8_t* const data = stored.reserve(count);
    read(file, offset, count, data);
    return as_bytes(data, count);
  }
};

// A BorrowedScratch is memory for one reader alone, which it keeps while it calls other readers.
class BorrowedScratch {
 public:
  explicit BorrowedScratch(ReadContext& context) : spares_(context.spares) {
    if (spares_.empty()) {
      spares_.reserve(spares_.capacity() + 1);  // So giving it back cannot fail.
    } else {
      scratch_ = std::move(spares_.back());
      spares_.pop_back();
    }
  }
  ~BorrowedScratch() { spares_.push_back(std::move(scratch_)); }
  BorrowedScratch(const BorrowedScratch&) = delete;
  BorrowedScratch& operator=(const BorrowedScratch&) = delete;

  Scratch* operator->() { return &scratch_; }

  // Lets its content outlive it, in the place of one of the context's buffers.
  void keep_as(Scratch& buffer) { std::swap(scratch_, buffer); }

 private:
  std::vector<Scratch>& spares_;
  Scratch scratch_;
};

}  // namespace turboloader
