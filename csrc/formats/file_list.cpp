#include "formats/file_list.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "io/file.h"

namespace turboloader {

FileList::FileList(std::string base, std::string prefix, std::string names)
    : base_(std::move(base)), prefix_(std::move(prefix)), names_(std::move(names)) {
  starts_.reserve(std::count(names_.begin(), names_.end(), '\0'));
  for (size_t start = 0; start < names_.size(); start += std::strlen(&names_[start]) + 1) {
    starts_.push_back(start);
  }
}

std::string FileList::full_path(uint64_t index) const {
  const std::string given = path(index);
  return starts_with(given, "/") || remote::is_remote(given) ? given : base_ + "/" + given;
}

ArrayView FileList::view(uint64_t index, ReadContext& context) const {
  const File file = context.files.open(full_path(index), Access::kWhole);
  const size_t size = checked_size("file", file.size(), context.max_stored_bytes());
  return ArrayView::of(context.fetch(file, 0, size));
}

FileList FileList::select(const std::vector<uint64_t>& indices) const {
  std::string names;
  for (const uint64_t index : indices) names.append(name(index)).push_back('\0');
  return {base_, prefix_, std::move(names)};
}

ArrayView FilePaths::view(uint64_t index, ReadContext& context) const {
  const std::string path = remote::plain_url(files_->path(index));
  uint8_t* data = context.value.reserve(path.size());
  copy_bytes(path.data(), path.size(), data);
  return ArrayView::of(as_bytes(data, path.size()));
}

}  // namespace turboloader
