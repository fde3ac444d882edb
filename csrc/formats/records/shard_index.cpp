// Builds a shard's index, or loads it from the cache.
#include <algorithm>
#include <deque>

#include "base/random.h"
#include "formats/records/shard.h"
#include "formats/records/sidecar.h"
#include "kernels/crc32c.h"

namespace turboloader {
namespace {

constexpr uint64_t kSpanBytes = Shard::kSpanBytes;
constexpr uint64_t kSampledBytes = uint64_t{256} << 10;
constexpr size_t kFrontBytes = 512;
constexpr size_t kHistoryBytes = Inflater::kHistoryBytes;

void check_cancelled(const IndexingProgress& progress) {
  if (progress.cancelled) throw std::runtime_error("indexing was cancelled");
}

remote::Session session_for(const IndexingProgress& progress) {
  return remote::Session(nullptr, [&progress] { check_cancelled(progress); });
}

// A whole file, which reports how far it has been read.
class WatchedFile : public ByteSource {
 public:
  WatchedFile(const FileRef& file, IndexingProgress& progress)
      : file_(file), progress_(progress), files_(session_for(progress)) {
    size_ = files_.get(file).size();
    read_ahead(kFrontBytes);
  }

  void read_ahead(size_t bytes) { window_.attach(file_, size_, bytes); }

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
    while (!blocks_.empty() && blocks_.front()->request.offset + kBlock <= offset)
      blocks_.pop_front();
    wanted_ = std::max(wanted_, offset - offset % kBlock);
    for (; wanted_ < std::min(offset + count + 2 * kBlock, size_); wanted_ += kBlock) {
      files_.get(file_).want(wanted_, std::min(kBlock, size_ - wanted_));
      files_.session().start();
      blocks_.push_back(files_.session().let_go().at(0));
    }
  }

  const FileRef& file_;
  IndexingProgress& progress_;
  OpenFiles files_;
  Meter meter_;
  FileWindow window_{files_, meter_};
  uint64_t size_ = 0;
  uint64_t reported_ = 0;
  bool is_streaming_ = false;
  std::deque<remote::TransferPtr> blocks_;
  uint64_t wanted_ = 0;
};

// This source decompresses from front to back, and records access points on the way.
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
  IndexingProgress progress;
  const FileRef ref(path);
  WatchedFile file(ref, progress);
  const Bytes front = file.fetch(0, kFrontBytes);
  const Compression compression = find_compression(front, formats);
  if (compression == Compression::kNone) return std::string(front);
  return std::string(InflatingSource(file, compression).fetch(0, kFrontBytes));
}

Shard::Shard(const std::string& path, const RecordFormat& format, const std::string& cache_folder,
             IndexingProgress& progress)
    : Shard(path, OpenFiles(session_for(progress)).open(path, Access::kParts), format, cache_folder,
            progress) {}

Shard::Shard(const std::string& path, const File& file, const RecordFormat& format,
             const std::string& cache_folder, IndexingProgress& progress)
    : format_(format),
      file_(path, file.version(), 0),
      entry_(cache_folder, format.name, path, file) {
  bool built = false;
  StoredIndex index = entry_.get(
      [&] {
        built = true;
        file_.fingerprint = file.fingerprint();
        return build(progress);
      },
      [&] { check_cancelled(progress); });
  if (!built) progress.bytes += file.size();

  Deserializer reader(index.content);
  compression_ = reader.get<Compression>();
  starts_ = reader.get_vector<uint64_t>();
  points_ = reader.get_vector<AccessPoint>();
  summary_ = reader.get_bytes();
  summarised_ = reader.get<uint64_t>();
  file_.fingerprint = reader.get<int64_t>();
  if (!is_in_order()) {
    entry_.discard();
    throw DataError("the cached index is damaged");
  }
  hold_histories(std::move(index.appendix));
}

uint64_t Shard::digest() const {
  Key hash = Key{}.with(file_.fingerprint);
  hash = hash.with(crc32c(as_bytes(reinterpret_cast<const uint8_t*>(starts_.data()),
                                   starts_.size() * sizeof(uint64_t))));
  for (const AccessPoint& point : points_) hash = hash.with(point.bit).with(point.history_checksum);
  return hash.value;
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
  if (compression_ == Compression::kNone)
    return starts_.back() <= version().size && points_.empty();
  return !points_.empty() && points_[0].offset == 0 &&
         std::adjacent_find(points_.begin(), points_.end(), comes_too_late) == points_.end();
}

StoredIndex Shard::build(IndexingProgress& progress) const {
  WatchedFile file(file_, progress);
  const Compression compression = find_compression(file.fetch(0, kFrontBytes), {&format_});
  const bool is_plain = compression == Compression::kNone;
  const uint64_t size = version().size;
  // If the offsets are known, the summary covers only the first records.
  std::vector<uint64_t> known;
  if (is_plain && format_.may_have_sidecar && remote::is_remote(file_.path)) {
    known = starts_beside(file_.path, size, file.files());
  }
  file.read_up_to(known.empty() ? size
                                : *std::lower_bound(known.begin(), known.end() - 1, kSampledBytes));
  file.read_ahead(is_plain ? format_.read_ahead : kCompressedReadAhead);
  InflatingSource inflated(file, compression);
  std::vector<uint64_t> starts;
  Serializer summary;
  format_.scan(is_plain ? static_cast<ByteSource&>(file) : inflated, starts, summary);
  const uint64_t summarised = starts.size() - 1;
  if (!known.empty()) starts = std::move(known);
  file.report(size);

  Serializer content;
  content.put(compression);
  content.put_vector(starts);
  content.put_vector(inflated.points);
  content.put_bytes(summary.take());
  content.put(summarised);
  content.put(file_.fingerprint);
  return {content.take(), std::move(inflated.histories)};
}

std::string Shard::history(size_t point) const {
  std::string bytes(kHistoryBytes, '\0');
  if (points_[point].offset == 0) return bytes;
  const auto is_stored = [&] {
    auto* out = reinterpret_cast<uint8_t*>(bytes.data());
    return entry_.read_appendix(uint64_t{point} * kHistoryBytes, kHistoryBytes, out) &&
           crc32c(bytes) == points_[point].history_checksum;
  };
  // Someone may have cleared the cache under us, and then one thread builds it for all; or damaged
  // it, which only this checksum shows.
  for (int attempt = 0; !holds_histories_; ++attempt) {
    if (is_stored()) return bytes;
    if (attempt > 0) entry_.discard();
    IndexingProgress unwatched;
    const auto rebuild = [&] { return build(unwatched); };
    hold_histories((attempt < 2 ? entry_.get(rebuild, [] {}) : rebuild()).appendix);
    if (attempt == 2 && !holds_histories_) break;
  }
  const std::shared_ptr<const std::string> held = std::atomic_load(&histories_);
  if (!held || held->size() != points_.size() * kHistoryBytes) {
    throw FileChanged(file_.path, "it no longer fits its index");
  }
  return held->substr(point * kHistoryBytes, kHistoryBytes);
}

void Shard::hold_histories(std::string all) const {
  if (all.empty()) return;
  std::atomic_store(&histories_, std::make_shared<const std::string>(std::move(all)));
  holds_histories_ = true;
}

}  // namespace turboloader
