#include "formats/shard.h"

#include <algorithm>
#include <deque>

#include "formats/sidecar.h"
#include "kernels/crc32c.h"

namespace turboloader {
namespace {

// The order of shuffle="chunks" follows from the spans, so this is part of the stored format.
constexpr uint64_t kSpanBytes = uint64_t{1} << 20;
constexpr uint64_t kSampledBytes = uint64_t{256} << 10;
constexpr size_t kFrontBytes = 512;
constexpr size_t kCompressedReadAhead = size_t{128} << 10;
constexpr size_t kRemoteStepBytes = 4096;  // Those are in memory, and more would not be.
constexpr size_t kHistoryBytes = Inflater::kHistoryBytes;

void check_cancelled(const Progress& progress) {
  if (progress.cancelled) throw std::runtime_error("indexing was cancelled");
}

remote::Link link_for(const Progress& progress) {
  return remote::Link(nullptr, [&progress] { check_cancelled(progress); });
}

// A whole file, which reports how far it has been read.
class WatchedFile : public ByteSource {
 public:
  WatchedFile(const FileRef& file, Progress& progress)
      : file_(file), progress_(progress), files_(link_for(progress)) {
    size_ = files_.get(file).size();
    read_ahead(kFrontBytes);
  }

  void read_ahead(size_t bytes) { window_.look_at(file_, size_, bytes); }

  // From now on it ends here, and is going to be read through.
  void read_up_to(uint64_t end) {
    size_ = end;
    is_streaming_ = remote::is_remote(file_.path);
  }

  OpenFiles& files() { return files_; }

  Bytes fetch(uint64_t offset, size_t count) override {
    if (is_streaming_) stream_from(offset, count);
    if (offset >= reported_ + kSpanBytes) report(std::min(offset, size_));
    return window_.fetch(offset, count);
  }

  void report(uint64_t offset) {
    check_cancelled(progress_);
    progress_.bytes += offset - std::exchange(reported_, offset);
  }

 private:
  // Keeps a few blocks on their way.
  void stream_from(uint64_t offset, size_t count) {
    constexpr uint64_t kBlock = uint64_t{2} << 20;
    while (!blocks_.empty() && blocks_.front()->wish.offset + kBlock <= offset) blocks_.pop_front();
    wanted_ = std::max(wanted_, offset - offset % kBlock);
    for (; wanted_ < std::min(offset + count + 2 * kBlock, size_); wanted_ += kBlock) {
      files_.get(file_).want(wanted_, std::min(kBlock, size_ - wanted_));
      files_.link().start();
      blocks_.push_back(files_.link().let_go().at(0));
    }
  }

  const FileRef& file_;
  Progress& progress_;
  OpenFiles files_;
  Meter meter_;
  FileWindow window_{files_, meter_};
  uint64_t size_ = 0;
  uint64_t reported_ = 0;
  bool is_streaming_ = false;
  std::deque<remote::TransferPtr> blocks_;
  uint64_t wanted_ = 0;
};

// Decompresses from front to back, and notes access points on the way.
class InflatingSource : public ByteSource {
 public:
  InflatingSource(ByteSource& input, Compression compression) : inflater_(input, compression) {}

  Bytes fetch(uint64_t offset, size_t count) override {
    if (offset + count > end_ + kDefaultMaxBytes) {
      throw DataError(
          "a record claims more than 1 GiB, which is too large in a compressed file; decompress "
          "the file if the size is real");
    }
    while (end_ < offset + count && !inflater_.at_end()) inflate_more(offset);
    if (offset >= end_) return {};
    return Bytes(buffer_.data(), held_).substr(held_ - static_cast<size_t>(end_ - offset), count);
  }

  std::vector<Shard::AccessPoint> points;
  std::string histories;

 private:
  // The buffer grows with what is really there, never with what a header claims.
  void inflate_more(uint64_t keep_from) {
    constexpr size_t kStep = size_t{128} << 10;
    if (buffer_.size() - held_ < kStep) {
      const auto keep = static_cast<size_t>(end_ - std::min(keep_from, end_));
      std::memmove(buffer_.data(), buffer_.data() + held_ - keep, keep);
      held_ = keep;
      buffer_.resize(std::max(buffer_.size(), keep + keep / 2 + 2 * kStep));
    }
    const size_t made = inflater_.read(reinterpret_cast<uint8_t*>(&buffer_[held_]), kStep);
    held_ += made;
    end_ += made;
    if (inflater_.at_block() && (points.empty() || end_ >= points.back().offset + kSpanBytes)) {
      const std::string history = inflater_.history();
      points.push_back({end_, inflater_.bit(), crc32c(history)});
      histories += history;
    }
  }

  Inflater inflater_;
  std::string buffer_;
  size_t held_ = 0;  // The last bytes before `end_`.
  uint64_t end_ = 0;
};

// A plain file may by chance begin as a compressed one does, so the formats get the first look.
Compression find_compression(Bytes front, const std::vector<const RecordFormat*>& formats) {
  const auto recognises = [&](const RecordFormat* format) { return format->recognises(front); };
  const bool is_plain = std::any_of(formats.begin(), formats.end(), recognises);
  return is_plain ? Compression::kNone : compression_of(front);
}

}  // namespace

std::string front_of(const std::string& path, const std::vector<const RecordFormat*>& formats) {
  Progress progress;
  const FileRef ref(path, std::nullopt);
  WatchedFile file(ref, progress);
  const Bytes front = file.fetch(0, kFrontBytes);
  const Compression compression = find_compression(front, formats);
  if (compression == Compression::kNone) return std::string(front);
  return std::string(InflatingSource(file, compression).fetch(0, kFrontBytes));
}

Shard::Shard(const std::string& path, const RecordFormat& format, const std::string& cache_folder,
             Progress& progress)
    : Shard(path, OpenFiles(link_for(progress)).open(path, Access::kParts), format, cache_folder,
            progress) {}

Shard::Shard(const std::string& path, const File& file, const RecordFormat& format,
             const std::string& cache_folder, Progress& progress)
    : format_(format), file_(path, file.version()), entry_(cache_folder, format.name, path, file) {
  bool built = false;
  Index index = entry_.get(
      [&] {
        built = true;
        return build(progress);
      },
      [&] { check_cancelled(progress); });
  if (!built) progress.bytes += file.size();

  Reader reader(index.content);
  compression_ = reader.get<Compression>();
  starts_ = reader.get_vector<uint64_t>();
  points_ = reader.get_vector<AccessPoint>();
  summary_ = reader.get_bytes();
  summarised_ = reader.get<uint64_t>();
  if (!is_in_order()) {
    entry_.discard();
    throw DataError("the cached index is damaged");
  }
  if (!index.appendix.empty())
    histories_ = std::make_shared<std::string>(std::move(index.appendix));
}

// All that reading counts on to stay within bounds. Anyone can write a file with a good checksum.
bool Shard::is_in_order() const {
  const auto comes_too_late = [](const AccessPoint& point, const AccessPoint& next) {
    return point.offset >= next.offset;
  };
  if (starts_.empty() || !std::is_sorted(starts_.begin(), starts_.end()) ||
      starts_.back() > INT64_MAX || compression_ > Compression::kZlib) {
    return false;
  }
  if (compression_ == Compression::kNone) return starts_.back() <= file_size() && points_.empty();
  return !points_.empty() && points_[0].offset == 0 &&
         std::adjacent_find(points_.begin(), points_.end(), comes_too_late) == points_.end();
}

Index Shard::build(Progress& progress) const {
  WatchedFile file(file_, progress);
  const Compression compression = find_compression(file.fetch(0, kFrontBytes), {&format_});
  const bool is_plain = compression == Compression::kNone;
  const uint64_t size = file_size();
  // With the offsets known, the summary is of the first records alone.
  std::vector<uint64_t> known;
  if (is_plain && format_.may_have_sidecar && remote::is_remote(file_.path)) {
    known = starts_beside(file_.path, size, file.files());
  }
  file.read_up_to(known.empty() ? size
                                : *std::lower_bound(known.begin(), known.end() - 1, kSampledBytes));
  file.read_ahead(is_plain ? format_.read_ahead : kCompressedReadAhead);
  InflatingSource inflated(file, compression);
  std::vector<uint64_t> starts;
  Writer summary;
  format_.scan(is_plain ? static_cast<ByteSource&>(file) : inflated, starts, summary);
  const uint64_t summarised = starts.size() - 1;
  if (!known.empty()) starts = std::move(known);
  file.report(size);

  Writer content;
  content.put(compression);
  content.put_vector(starts);
  content.put_vector(inflated.points);
  content.put_bytes(summary.take());
  content.put(summarised);
  return {content.take(), std::move(inflated.histories)};
}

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

void Shard::scout(uint64_t record, Reading& reading) const {
  const File& file = reading.files.get(file_);
  if (compression_ == Compression::kNone) {
    reading.files.want(file, offset(record), offset(record + 1) - offset(record));
    return;
  }
  const size_t point = point_of(record);
  if (reading.chunks->has({file_.id, point})) return;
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
  reading.files.want(file, begin, until - begin + 2 * kRemoteStepBytes);
}

void Shard::prefetch(uint64_t record, Reading& reading) const {
  if (compression_ == Compression::kNone) reading.small_reads.want(file_, &starts_.at(record));
}

void Shard::open(uint64_t record, Reading& reading) const {
  const uint64_t begin = offset(record);
  const uint64_t end = offset(record + 1);
  if (compression_ == Compression::kNone) {
    if (const std::optional<Bytes> held = reading.small_reads.find(file_, begin, end - begin)) {
      reading.record_bytes.look_at(*held, begin);
      return;
    }
    // A small record takes one read. Of a large one, some parts may not be wanted.
    const uint64_t read_ahead = end - begin <= kSpanBytes ? kSpanBytes : 4096;
    reading.record_bytes.look_at(file_, end, static_cast<size_t>(read_ahead));
    return;
  }
  const size_t point = point_of(record);
  reading.record.chunk =
      reading.chunks->get({file_.id, point, points_.size()}, [&](uint64_t number, Chunk& span) {
        decode_span(static_cast<size_t>(number), span, reading);
      });
  const Chunk& span = *reading.record.chunk;
  const uint8_t* data = span.data() + (begin - points_.at(point).offset);
  reading.record_bytes.look_at(as_bytes(data, static_cast<size_t>(end - begin)), begin);
}

// A span runs on to the end of the last record that starts in it, so no record needs two.
void Shard::decode_span(size_t point, Chunk& span, Reading& reading) const {
  const AccessPoint& from = points_.at(point);
  const uint64_t end = first_record_from(point + 1);
  if (end == first_record_from(point)) return;
  const size_t size =
      checked_size("compressed stretch", offset(end) - from.offset, reading.max_stored_bytes());

  FileWindow input(reading.files, reading);
  const File& file = reading.files.get(file_);
  input.look_at(file_, file.size(), file.is_remote() ? kRemoteStepBytes : kCompressedReadAhead);
  const remote::Link::Holding holding(reading.files.link());
  if (file.is_remote()) scout(first_record_from(point), reading);  // In case no scout has.
  Inflater inflater(input, compression_, from.bit, history(point));
  uint8_t* out = span.allocate(size);
  for (size_t made = 0; made < size; made += inflater.read(out + made, size - made)) {
    if (inflater.at_end()) throw DataError("the file has changed since it was indexed");
  }
  reading.files.confirm();
  reading.charge(kDecode);
}

std::string Shard::history(size_t point) const {
  std::string bytes(kHistoryBytes, '\0');
  if (points_[point].offset == 0) return bytes;
  std::shared_ptr<const std::string> held = std::atomic_load(&histories_);
  if (!held) {
    auto* out = reinterpret_cast<uint8_t*>(bytes.data());
    if (entry_.read_appendix(uint64_t{point} * kHistoryBytes, kHistoryBytes, out) &&
        crc32c(bytes) == points_[point].history_checksum) {
      return bytes;
    }
    // Someone has cleared or damaged the cache under us.
    entry_.discard();
    Progress unwatched;
    held = std::make_shared<std::string>(build(unwatched).appendix);
    std::atomic_store(&histories_, held);
  }
  if (held->size() != points_.size() * kHistoryBytes) {
    throw DataError("the file has changed since it was indexed");
  }
  return held->substr(point * kHistoryBytes, kHistoryBytes);
}

Records::Records(std::vector<std::shared_ptr<const Shard>> shards) : shards_(std::move(shards)) {
  for (const auto& shard : shards_) partition_.add(shard->size());
}

}  // namespace turboloader
