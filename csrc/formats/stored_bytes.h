#pragma once

#include <optional>
#include <string>
#include <utility>

#include "base/byte_source.h"
#include "formats/read_context.h"

namespace turboloader {

// StoredBytes is one sample's string of bytes, for a decoder that needs only parts of it. A file is
// read as they are asked for. It must not outlive its context.
class StoredBytes : public ByteSource {
 public:
  explicit StoredBytes(Bytes held) : held_(held) {}
  StoredBytes(File file, std::string path, ReadContext& context)
      : file_(std::move(file)), path_(std::move(path)), context_(&context) {}

  uint64_t size() const { return file_ ? file_->size() : held_.size(); }
  const std::string& path() const { return path_; }  // It is empty unless this is a whole file.
  int64_t version() const { return file_ ? file_->modified() : 0; }

  Bytes fetch(uint64_t offset, size_t count) override {
    offset = std::min(offset, size());
    count = static_cast<size_t>(std::min<uint64_t>(count, size() - offset));
    if (!file_) return held_.substr(static_cast<size_t>(offset), count);
    return context_->fetch(*file_, offset,
                           checked_size("part", count, context_->max_stored_bytes()));
  }

 private:
  Bytes held_;
  std::optional<File> file_;
  std::string path_;
  ReadContext* context_ = nullptr;
};

}  // namespace turboloader
