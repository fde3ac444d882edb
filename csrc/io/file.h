#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace turboloader {

// A regular file, open for reads at any offset. Every failure is a DataError.
//
// Reads are pread, never mmap: a file that shrinks must give an error, not SIGBUS.
class File {
 public:
  explicit File(const std::string& path);

  uint64_t size() const { return size_; }

  // Reads exactly `count` bytes.
  void read(uint64_t offset, size_t count, uint8_t* out) const;

 private:
  struct Descriptor {
    explicit Descriptor(int number) : number(number) {}
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();

    int number;
  };

  Descriptor descriptor_;
  uint64_t size_ = 0;
};

}  // namespace turboloader
