#include "formats/records/shard.h"

#include <algorithm>

namespace turboloader {
namespace {

constexpr size_t kRemoteStepBytes = 4096;  // Those are in memory, and more would not be.

}  // namespace

uint64_t Shard::first_record_from(size_t point) const {
  if (point == points_.size()) return size();
  return std::lower_bound(starts_.begin(), starts_.end() - 1, points_[point].offset) -
         starts_.begin();
}

std::vector<uint64_t> Shard::span_starts() const {
  std::vector<uint64_t> records;
  for (size_t point = 0; point < points_.size(); ++point) {
    const uint64_t first = first_record_from(point);
    if (first < first_record_from(point + 1)) records.push_back(first);
  }
  return records;
}

size_t Shard::point_of(uint64_t record) const {
  const auto is_before = [&](const AccessPoint& point) { return point.offset <= offset(record); };
  return std::partition_point(points_.begin(), points_.end(), is_before) - points_.begin() - 1;
}

void Shard::read_ahead(uint64_t record, ReadContext& context) const {
  const File& file = context.files.get(file_);
  if (compression_ == Compression::kNone) {
    context.files.want(file, offset(record), offset(record + 1) - offset(record));
    return;
  }
  const size_t point = point_of(record);
  if (context.chunks->has({file_.id, point})) return;
  // Past the span's last point, it takes at most about as many bytes as it gives.
  const uint64_t end = offset(first_record_from(point + 1));
  size_t last = point + 1;
  while (last + 1 < points_.size() && points_[last + 1].offset < end) ++last;
  const uint64_t begin = points_[point].bit / 8;
  uint64_t until = file.size();
  if (last < points_.size()) {
    const uint64_t rest = end - std::min(end, points_[last].offset);
    until = std::min(points_[last].bit / 8 + rest + rest / 256,
                     last + 1 < points_.size() ? points_[last + 1].bit / 8 : until);
  }
  context.files.want(file, begin, until - begin + 2 * kRemoteStepBytes);
}

void Shard::prefetch(uint64_t record, ReadContext& context) const {
  if (compression_ == Compression::kNone) context.small_reads.want(file_, &starts_.at(record));
}

void Shard::open(uint64_t record, ReadContext& context) const {
  const uint64_t begin = offset(record);
  const uint64_t end = offset(record + 1);
  if (compression_ == Compression::kNone) {
    if (const std::optional<Bytes> held = context.small_reads.find(file_, begin, end - begin)) {
      context.record_bytes.attach(*held, begin);
      return;
    }
    // A small record takes one read. Of a large one, some parts may not be wanted.
    const uint64_t least_read = end - begin <= kSpanBytes ? kSpanBytes : 4096;
    context.record_bytes.attach(file_, end, static_cast<size_t>(least_read));
    return;
  }
  const size_t point = point_of(record);
  context.record.chunk =
      context.chunks->get({file_.id, point, points_.size()}, [&](uint64_t number, Chunk& span) {
        decode_span(static_cast<size_t>(number), span, context);
      });
  const Chunk& span = *context.record.chunk;
  const uint8_t* data = span.data() + (begin - points_.at(point).offset);
  context.record_bytes.attach(as_bytes(data, static_cast<size_t>(end - begin)), begin);
}

// A span runs on to the end of the last record that starts in it, so no record needs two.
void Shard::decode_span(size_t point, Chunk& span, ReadContext& context) const {
  const AccessPoint& from = points_.at(point);
  const uint64_t end = first_record_from(point + 1);
  if (end == first_record_from(point)) return;
  const size_t size =
      checked_size("compressed stretch", offset(end) - from.offset, context.max_stored_bytes());

  FileWindow input(context.files, context);
  const File& file = context.files.get(file_);
  input.attach(file_, file.size(), file.is_remote() ? kRemoteStepBytes : kCompressedReadAhead);
  const remote::Session::Holding holding(context.files.session());
  // Read-ahead may not have asked for these bytes yet.
  if (file.is_remote()) read_ahead(first_record_from(point), context);
  Inflater inflater(input, compression_, from.bit, history(point));
  uint8_t* out = span.allocate(size);
  for (size_t made = 0; made < size; made += inflater.read(out + made, size - made)) {
    if (inflater.at_end()) throw DataError("the file has changed since it was indexed");
  }
  context.charge(kDecode);
}

Bytes Shard::read_part(uint64_t record, uint64_t skipped, size_t count,
                       ReadContext& context) const {
  if (compression_ != Compression::kNone) {
    context.record.owner = nullptr;
    open(record, context);
    return context.record_bytes.fetch_all(offset(record) + skipped, count);
  }
  return context.fetch(context.files.get(file_), offset(record) + skipped, count);
}

void Shard::read_part_ahead(uint64_t record, uint64_t skipped, uint64_t count,
                            ReadContext& context) const {
  if (compression_ != Compression::kNone) return read_ahead(record, context);
  context.files.want(context.files.get(file_), offset(record) + skipped, count);
}

Records::Records(std::vector<std::shared_ptr<const Shard>> shards) : shards_(std::move(shards)) {
  for (const auto& shard : shards_) partition_.add(shard->size());
}

}  // namespace turboloader
