#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "io/file.h"

namespace turboloader {

// A file that is read again and again, without being held open.
struct FileRef {
  FileRef(std::string path, std::optional<FileVersion> version);

  std::string path;
  std::optional<FileVersion> version;  // Without one, any version will do.
  uint64_t id;
};

// The files that one thread has open. It may always keep one; further ones come from a budget for
// the whole process, a quarter of its limit on descriptors.
//
// Each thread opens its own, so there is no lock here, and none in the kernel's count of
// references.
class OpenFiles {
 public:
  OpenFiles() = default;
  OpenFiles(const OpenFiles&) = delete;
  OpenFiles& operator=(const OpenFiles&) = delete;
  ~OpenFiles();

  // The result is valid until another file is asked for.
  const File& get(const FileRef& ref);

  const File* find(uint64_t id) const;
  const File& keep(uint64_t id, File file);

 private:
  std::unordered_map<uint64_t, File> files_;
};

}  // namespace turboloader
