#include "io/small_reads.h"

namespace turboloader {

void SmallReads::want(const FileRef& file, const uint64_t* bounds) {
  const bool is_repeat = count_ > 0 && pending_[count_ - 1].bounds == bounds;
  if (!is_possible_ || count_ == kMaxCount || is_repeat) return;
  __builtin_prefetch(bounds);
  pending_[count_++] = {file.id, bounds};
}

void SmallReads::fetch(OpenFiles& files, Meter& meter) {
  const size_t wished = std::exchange(count_, 0);
  uint8_t* out = wished == 0 ? nullptr : memory_.reserve(kMaxCount * kMaxBytes);
  for (size_t i = 0; i < wished; ++i) {
    const PendingRead pending = pending_[i];
    const uint64_t size = pending.bounds[1] - pending.bounds[0];
    const File* file = files.find(pending.file);  // To open one could close another.
    if (file == nullptr || file->is_remote() || size > kMaxBytes) continue;
    pending_[count_] = pending;
    reads_[count_++] = {file->descriptor(), pending.bounds[0], static_cast<uint32_t>(size), out,
                        false};
    out += size;
  }
  if (count_ < 2) return;
  if (!ring_) ring_ = Uring::create();
  is_possible_ = ring_ && ring_->read(reads_.data(), count_);
  for (size_t i = 0; i < count_; ++i)
    meter.costs.bytes_read += reads_[i].is_done ? reads_[i].size : 0;
}

std::optional<Bytes> SmallReads::find(const FileRef& file, uint64_t offset, uint64_t size) {
  for (size_t number = next_; number < count_; ++number) {
    const Uring::Read& read = reads_[number];
    if (pending_[number].file == file.id && read.offset == offset && read.size == size &&
        read.is_done) {
      next_ = number;
      return as_bytes(read.out, read.size);
    }
  }
  return std::nullopt;
}

}  // namespace turboloader
