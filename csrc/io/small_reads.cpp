#include "io/small_reads.h"

namespace turboloader {

void SmallReads::want(const OpenFiles& files, const FileRef& file, uint64_t offset, uint64_t size) {
  const bool is_repeat = count_ > 0 && is_at(count_ - 1, file, offset);
  if (!is_possible_ || size > kMaxBytes || count_ == kMaxCount || is_repeat) return;
  const File* open = files.find(file.id);
  if (open == nullptr) return;
  uint8_t* out = count_ == 0 ? memory_.reserve(kMaxCount * kMaxBytes)
                             : reads_[count_ - 1].out + reads_[count_ - 1].size;
  files_[count_] = file.id;
  reads_[count_++] = {open->descriptor(), offset, static_cast<uint32_t>(size), out, false};
}

void SmallReads::fetch(Meter& meter) {
  if (count_ < 2) return;
  if (!ring_) ring_ = Uring::create();
  is_possible_ = ring_ && ring_->read(reads_.data(), count_);
  for (size_t i = 0; i < count_; ++i)
    meter.costs.bytes_read += reads_[i].is_done ? reads_[i].size : 0;
}

std::optional<Bytes> SmallReads::find(const FileRef& file, uint64_t offset, uint64_t size) {
  for (size_t number = next_; number < count_; ++number) {
    const Uring::Read& read = reads_[number];
    if (is_at(number, file, offset) && read.size == size && read.is_done) {
      next_ = number;
      return as_bytes(read.out, read.size);
    }
  }
  return std::nullopt;
}

}  // namespace turboloader
