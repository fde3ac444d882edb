// A shard is a file of records, perhaps compressed as a whole, together with our index of it.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "base/serial.h"
#include "cache/index_store.h"
#include "codecs/bytes/inflater.h"
#include "formats/adapters.h"

namespace turboloader {

struct RecordFormat {
  const char* name;  // It includes the index's version, which any change to `scan` must raise.
  bool (*recognises)(Bytes front);  // It is given the first 512 bytes, or all there are.
  // Adds each record's offset to `starts`, and then the last one's end. `summary` takes whatever
  // else the format must know at open. It fetches in ascending order. Throws DataError.
  void (*scan)(ByteSource& source, std::vector<uint64_t>& starts, Serializer& summary);
  size_t read_ahead;
  bool may_have_sidecar = false;
};

// Shared between the threads that index and one that watches them.
struct IndexingProgress {
  std::atomic<uint64_t> bytes{0};
  std::atomic<bool> cancelled{false};
};

// The first bytes of a file, decompressed if need be.
std::string front_of(const std::string& path, const std::vector<const RecordFormat*>& formats);

class Shard {
 public:
  // The order of shuffle="chunks" follows from the spans, so this is part of the stored format.
  static constexpr uint64_t kSpanBytes = uint64_t{1} << 20;

  // Reads the index from the cache, or builds it and stores it there. Throws DataError.
  Shard(const std::string& path, const RecordFormat& format, const std::string& cache_folder,
        IndexingProgress& progress);

  uint64_t size() const { return starts_.size() - 1; }
  // Returns the record's offset in the decompressed bytes. The offset of record size() is the end.
  uint64_t offset(uint64_t record) const { return starts_.at(record); }
  FileVersion version() const { return file_.version.value_or(FileVersion{}); }
  // Returns a hash of the file's fingerprint and of where its records are. A touch leaves it as it
  // is.
  uint64_t digest() const;
  Compression compression() const { return compression_; }

  // The first record of each span: the stretches of a compressed file that are decoded as one.
  std::vector<uint64_t> span_starts() const;
  // Returns how many of the first records the summary covers.
  uint64_t summarised() const { return summarised_; }
  std::string take_summary() { return std::move(summary_); }

  void read_ahead(uint64_t record, ReadContext& context) const;
  void prefetch(uint64_t record, ReadContext& context) const;
  // Points `reading.record_bytes` at a record.
  void open(uint64_t record, ReadContext& context) const;

  // Reads some bytes of a record. They are valid until the next use of `context`.
  Bytes read_part(uint64_t record, uint64_t skipped, size_t count, ReadContext& context) const;
  void read_part_ahead(uint64_t record, uint64_t skipped, uint64_t count,
                       ReadContext& context) const;

  // An AccessPoint is where a span starts. The history that it takes to start there is in the
  // index's appendix.
  struct AccessPoint {
    uint64_t offset;
    uint64_t bit;
    uint64_t history_checksum;
  };

 private:
  static constexpr size_t kCompressedReadAhead = size_t{128} << 10;

  Shard(const std::string& path, const File& file, const RecordFormat& format,
        const std::string& cache_folder, IndexingProgress& progress);

  StoredIndex build(IndexingProgress& progress) const;
  bool is_in_order() const;
  uint64_t first_record_from(size_t point) const;
  size_t point_of(uint64_t record) const;
  std::string history(size_t point) const;
  void hold_histories(std::string all) const;
  void decode_span(size_t point, Chunk& span, ReadContext& context) const;

  const RecordFormat& format_;
  FileRef file_;
  IndexEntry entry_;
  Compression compression_ = Compression::kNone;
  std::vector<uint64_t> starts_;
  std::vector<AccessPoint> points_;
  std::string summary_;
  uint64_t summarised_ = 0;
  // The histories are held in memory only if the cache cannot take them. Atomic use of the pointer
  // takes a lock that a fork could copy, so the flag comes first.
  mutable std::atomic<bool> holds_histories_{false};
  mutable std::shared_ptr<const std::string> histories_;
};

// Shards end to end.
class Records {
 public:
  struct ByteRange {
    uint64_t begin;
    uint64_t end;
  };

  explicit Records(std::vector<std::shared_ptr<const Shard>> shards);

  uint64_t size() const { return partition_.total(); }

  // Returns a record's shard, and its number there.
  std::pair<const Shard&, uint64_t> find(uint64_t index) const {
    const auto [number, local] = partition_.find(index);
    return {*shards_.at(number), local};
  }

  void read_ahead(uint64_t index, ReadContext& context) const {
    const auto [shard, local] = find(index);
    shard.read_ahead(local, context);
  }

  void prefetch(uint64_t index, ReadContext& context) const {
    const auto [shard, local] = find(index);
    shard.prefetch(local, context);
  }

  // Makes this the record in hand, and has `split(span)` fill in `reading.record`, unless it is in
  // hand already.
  template <class Split>
  void open(uint64_t index, ReadContext& context, const Split& split) const {
    OpenRecord& record = context.record;
    if (record.owner == this && record.index == index) return;
    record.owner = nullptr;
    const auto [shard, local] = find(index);
    shard.open(local, context);
    split(ByteRange{shard.offset(local), shard.offset(local + 1)});
    record.owner = this;
    record.index = index;
  }

 private:
  std::vector<std::shared_ptr<const Shard>> shards_;
  Partition partition_;
};

// A RecordReader reads one part of each record.
class RecordReader : public ColumnReader {
 public:
  explicit RecordReader(std::shared_ptr<const Records> records) : records_(std::move(records)) {}

  uint64_t size() const final { return records_->size(); }
  void read_ahead(uint64_t index, ReadContext& context) const final {
    records_->read_ahead(index, context);
  }
  void prefetch(uint64_t index, ReadContext& context) const final {
    records_->prefetch(index, context);
  }

 protected:
  const Records& records() const { return *records_; }

 private:
  std::shared_ptr<const Records> records_;
};

}  // namespace turboloader
