#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "io/file.h"

namespace turboloader {

// A FileRef names a file that is read again and again, without holding it open.
class FileRef {
 public:
  // Whatever file is at the path will do.
  explicit FileRef(std::string path);
  // Offsets that were found in one file would give wrong data in another. So the file must have
  // this version, or else this fingerprint.
  FileRef(std::string path, FileVersion version, int64_t fingerprint);

  // Throws FileChanged if the expected file is gone, or another is in its place. It needs a
  // version.
  File open_expected(remote::Session& session) const;

  std::string path;
  std::optional<FileVersion> version;
  int64_t fingerprint = 0;
  uint64_t id;

 private:
  // The latest tag under which the fingerprint matched, so that a touch costs only one comparison.
  std::shared_ptr<std::atomic<int64_t>> matching_tag_;
};

// The files that one thread has open. It may always keep one; further ones come from a budget for
// the whole process, a quarter of its limit on descriptors.
//
// Each thread opens its own, so there is no lock here, and none in the kernel's count of
// references.
//
// A file is checked when a thread opens it, which each epoch does anew. A file that is overwritten
// in place while it is open is not noticed, unless that makes a read come up short.
class OpenFiles {
 public:
  explicit OpenFiles(remote::Session session = remote::Session()) : session_(std::move(session)) {}
  OpenFiles(const OpenFiles&) = delete;
  OpenFiles& operator=(const OpenFiles&) = delete;
  ~OpenFiles();

  // The result is valid until another file is asked for.
  const File& get(const FileRef& ref);

  // These open a file for one use. The file must not outlive this object.
  std::optional<File> open_if_present(const std::string& path, Access access) {
    return File::open_if_present(path, access, session_);
  }
  File open(const std::string& path, Access access);

  // These ask ahead for a part of a file, or for all of a file that is yet to be opened.
  void want(const File& file, uint64_t offset, uint64_t count, bool for_good = false);
  void want(const std::string& path);

  remote::Session& session() { return session_; }

  const File* find(uint64_t id);
  const File& keep(uint64_t id, File file);

 private:
  remote::Session session_;
  std::unordered_map<uint64_t, File> files_;
};

}  // namespace turboloader
