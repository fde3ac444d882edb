#include "io/open_files.h"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>

#include "base/error.h"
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

FileRef::FileRef(std::string path) : path(std::move(path)), id(Key{}.with(this->path).value) {}

FileRef::FileRef(std::string path, FileVersion version, int64_t fingerprint)
    : path(std::move(path)),
      version(version),
      fingerprint(fingerprint),
      id(Key{}.with(this->path).with(version.tag).value),
      matching_tag_(std::make_shared<std::atomic<int64_t>>(version.tag)) {}

File FileRef::open_expected(remote::Session& session) const try {
  const FileVersion expected = version.value_or(FileVersion{});
  File file(path, expected, session);
  if (file.size() != expected.size) {
    throw FileChanged(path, "it had " + std::to_string(expected.size) + " bytes, and has " +
                                std::to_string(file.size()));
  }
  if (file.version().tag != *matching_tag_) {
    if (file.fingerprint() != fingerprint) throw FileChanged(path, "its content differs");
    *matching_tag_ = file.version().tag;
  }
  return file;
} catch (const DataError& error) {
  throw FileChanged(path, error.what());
}

OpenFiles::~OpenFiles() {
  if (!files_.empty()) spent -= static_cast<int64_t>(files_.size() - 1);
}

const File& OpenFiles::get(const FileRef& ref) {
  if (const File* open = find(ref.id)) return *open;
  return keep(ref.id, ref.version ? ref.open_expected(session_) : open(ref.path, Access::kParts));
}

File OpenFiles::open(const std::string& path, Access access) {
  if (!remote::is_remote(path)) return File(path);
  std::optional<File> file = open_if_present(path, access);
  if (!file) throw DataError("cannot open the file: there is no such object");
  return std::move(*file);
}

void OpenFiles::want(const File& file, uint64_t offset, uint64_t count, bool for_good) {
  file.want(offset, count, for_good);
  if (!file.is_remote()) session_.local_bytes += count;
}

void OpenFiles::want(const std::string& path) {
  if (remote::is_remote(path)) {
    session_.hold(session_.reads().want({remote::Request::Target::kWhole, path, {}, 0, 0}));
  } else if (const std::optional<File> file = File::open_if_present(path)) {
    want(*file, 0, file->size());
  }
}

const File* OpenFiles::find(uint64_t id) {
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
