#include "io/file_window.h"

#include <algorithm>

namespace turboloader {

void FileWindow::attach(const FileRef& file, uint64_t end, size_t read_ahead) {
  file_ = &file;
  end_ = end;
  read_ahead_ = read_ahead;
  held_ = {};
}

void FileWindow::attach(Bytes bytes, uint64_t offset) {
  file_ = nullptr;
  end_ = offset + bytes.size();
  held_ = bytes;
  held_offset_ = offset;
}

Bytes FileWindow::fetch(uint64_t offset, size_t count) {
  if (offset >= end_) return {};
  const auto clip = [&](size_t bytes) {
    return static_cast<size_t>(std::min<uint64_t>(bytes, end_ - offset));
  };
  count = clip(count);
  if (offset < held_offset_ || offset + count > held_offset_ + held_.size()) {
    if (file_ == nullptr) return {};
    const size_t size = clip(std::max(count, read_ahead_));
    held_ = {};
    uint8_t* data = buffer_.reserve(size);
    files_.get(*file_).read(offset, size, data);
    held_ = as_bytes(data, size);
    held_offset_ = offset;
    meter_.costs.bytes_read += size;
    meter_.charge(kRead);
  }
  return held_.substr(static_cast<size_t>(offset - held_offset_), count);
}

}  // namespace turboloader
