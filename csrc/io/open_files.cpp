#include "io/open_files.h"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>

#include "base/random.h"

namespace turboloader {
namespace {

std::atomic<int64_t> spent{0};

bool spend_one() {
  constexpr rlim_t kMost = 1024;
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return false;
  if (++spent <= static_cast<int64_t>(std::min(limit.rlim_cur / 4, kMost))) return true;
  --spent;
  return false;
}

}  // namespace

FileRef::FileRef(std::string path, std::optional<FileVersion> version)
    : path(std::move(path)),
      version(version),
      id(Key{}.with(this->path).with(version.value_or(FileVersion{}).modified).value) {}

OpenFiles::~OpenFiles() {
  if (!files_.empty()) spent -= static_cast<int64_t>(files_.size() - 1);
}

const File& OpenFiles::get(const FileRef& ref) {
  if (const File* open = find(ref.id)) return *open;
  File file(ref.path);
  if (ref.version) file.expect(*ref.version);
  return keep(ref.id, std::move(file));
}

const File* OpenFiles::find(uint64_t id) const {
  const auto found = files_.find(id);
  return found == files_.end() ? nullptr : &found->second;
}

const File& OpenFiles::keep(uint64_t id, File file) {
  if (!files_.empty() && !spend_one()) {
    // Any file will do. A hash picks it, so that two that take turns do not evict each other.
    auto victim = files_.begin();
    const size_t bucket = id % files_.bucket_count();
    if (files_.bucket_size(bucket) > 0) victim = files_.find(files_.begin(bucket)->first);
    files_.erase(victim);
  }
  return files_.emplace(id, std::move(file)).first->second;
}

}  // namespace turboloader
