#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace turboloader {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int number() const { return number_; }  // Negative if there is none.

 private:
  int number_;
};

// Tells a file from what was at its path before or after.
struct FileVersion {
  uint64_t size = 0;
  int64_t modified = 0;  // In nanoseconds.
};

// A regular file, open for reads at any offset. Every failure is a DataError.
//
// Reads are pread, never mmap: a file that shrinks must give an error, not SIGBUS.
class File {
 public:
  explicit File(const std::string& path);
  static std::optional<File> open_if_present(const std::string& path);

  int descriptor() const { return descriptor_.number(); }
  uint64_t size() const { return version_.size; }
  const FileVersion& version() const { return version_; }
  // The last change of any kind, which unlike `modified` no program can set back.
  int64_t changed() const { return changed_; }

  // Offsets found in one version would give wrong data in another.
  void expect(const FileVersion& version) const;

  // Reads exactly `count` bytes.
  void read(uint64_t offset, size_t count, uint8_t* out) const;

 private:
  explicit File(Descriptor descriptor);

  Descriptor descriptor_;
  FileVersion version_;
  int64_t changed_ = 0;
};

}  // namespace turboloader
