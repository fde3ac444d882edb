#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "io/remote_session.h"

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

// Returns whether an errno blames the process or the network. No sample is skipped for that.
bool is_transient_error(int code);

// Returns whether a local path, or a folder on the way to it, is a symbolic link to nothing.
bool has_broken_link(std::string path);

// The version of the local file at this path. Throws std::system_error.
FileVersion version_of(const std::string& path);

// Access says how a file is going to be read. Opening a remote one fetches all of it, or only its
// version.
enum class Access : uint8_t { kWhole, kParts };

// A File is a regular file or a remote object, open for reads at any offset. A failure is a
// DataError, unless it is the fault of the process or the network.
//
// Reads are pread, never mmap: a file that shrinks must give an error, not SIGBUS.
class File {
 public:
  explicit File(const std::string& path);
  static std::optional<File> open_if_present(const std::string& path);

  // These take remote paths too. `session` outlives the file. A remote object is taken to
  // have the given version, and nothing is fetched.
  static std::optional<File> open_if_present(const std::string& path, Access access,
                                             remote::Session& session);
  File(const std::string& path, const FileVersion& version, remote::Session& session);

  bool is_remote() const { return session_ != nullptr; }
  int descriptor() const { return descriptor_.number(); }
  uint64_t size() const { return version_.size; }
  const FileVersion& version() const { return version_; }
  // The time of the last write, in nanoseconds. For a remote object it is the version's tag.
  int64_t modified() const { return is_remote() ? version_.tag : modified_; }
  // The last change of any kind, which unlike `modified` no program can set back.
  int64_t changed() const { return changed_; }

  // Returns a hash of 64 KiB from the start, the middle and the end, and so of all of a small file.
  // It tells a file that was only touched from another. For a remote object it is the version's
  // tag.
  int64_t fingerprint() const;

  // Reads exactly `count` bytes.
  void read(uint64_t offset, size_t count, uint8_t* out) const;

  // Returns those bytes where they lie in a remote answer, which `answer` then keeps alive. It
  // returns nothing if they must be read.
  std::optional<Bytes> borrow(uint64_t offset, size_t count, remote::TransferPtr& answer) const;

  // Has those bytes come ahead of their use. Remote ones that are wanted `for_good` stay in memory.
  void want(uint64_t offset, uint64_t count, bool for_good = false) const;

 private:
  File(Descriptor descriptor, std::string path);

  File(std::string path, remote::Session& session) : session_(&session), path_(std::move(path)) {}
  void read_remote(uint64_t offset, size_t count, uint8_t* out) const;

  Descriptor descriptor_{-1};
  FileVersion version_;
  int64_t modified_ = 0;
  int64_t changed_ = 0;

  remote::Session* session_ = nullptr;
  std::string path_;
  remote::TransferPtr whole_;
};

}  // namespace turboloader
