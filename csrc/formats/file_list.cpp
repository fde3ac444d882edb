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

Bytes FileList::read(uint64_t index, uint64_t max_bytes, Scratch& buffer) const {
  const std::string given = path(index);
  const File file(starts_with(given, "/") ? given : base_ + "/" + given);
  if (file.size() > std::min<uint64_t>(max_bytes, PTRDIFF_MAX)) {
    throw DataError("the file is too large, at " + std::to_string(file.size()) +
                    " bytes; raise max_sample_bytes if it is a real sample");
  }
  const auto size = static_cast<size_t>(file.size());
  uint8_t* data = buffer.reserve(size);
  file.read(0, size, data);
  return as_bytes(data, size);
}

FileList FileList::select(const std::vector<uint64_t>& indices) const {
  std::string names;
  for (const uint64_t index : indices) names.append(name(index)).push_back('\0');
  return {base_, prefix_, std::move(names)};
}

}  // namespace turboloader
