#include "io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>
#include <vector>

#include "base/error.h"
#include "base/platform.h"
#include "base/random.h"

namespace turboloader {
namespace {

static_assert(sizeof(off_t) == 8, "build with -D_FILE_OFFSET_BITS=64");

[[noreturn]] void fail(int code, const std::string& action, const std::string& path) {
  if (is_transient_error(code)) {
    throw std::system_error(code, std::generic_category(), "cannot " + action + " " + path);
  }
  throw DataError("cannot " + action + " the file: " + std::generic_category().message(code));
}

[[noreturn]] void truncated(uint64_t expected, uint64_t found) {
  throw DataError("the file is truncated: expected " + std::to_string(expected) + " bytes, found " +
                  std::to_string(found));
}

// Negative if the file is absent and may be.
int open_for_reading(const std::string& path, bool may_be_absent) {
  while (true) {
    // Without O_NONBLOCK, opening a FIFO would wait for a writer. Regular files ignore it.
    const int number = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (number >= 0 || (may_be_absent && errno == ENOENT)) return number;
    if (errno != EINTR) fail(errno, "open", path);
  }
}

FileVersion version_in(const struct stat& status) {
  const platform::FileTimes times = platform::times_of(status);
  const Key tag = Key{}.with(times.modified).with(times.changed).with(status.st_ino);
  return {static_cast<uint64_t>(status.st_size), static_cast<int64_t>(tag.value)};
}

}  // namespace

bool is_transient_error(int code) {
  constexpr std::array kTransient{EMFILE,   ENFILE,     ENOMEM,      ENOBUFS,      ESTALE,
                                  ENOTCONN, ETIMEDOUT,  EHOSTDOWN,   EHOSTUNREACH, ECONNABORTED,
                                  ENETDOWN, ECONNRESET, ENETUNREACH, EAGAIN};
  return std::count(kTransient.begin(), kTransient.end(), code) > 0;
}

bool has_broken_link(std::string path) {
  struct stat status{};
  while (::lstat(path.c_str(), &status) != 0) {
    const size_t slash = path.rfind('/');
    if (slash == std::string::npos) return false;
    path.resize(slash);
  }
  return S_ISLNK(status.st_mode) && ::stat(path.c_str(), &status) != 0;
}

FileVersion version_of(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0) return version_in(status);
  const int code = errno;
  throw std::system_error(code, std::generic_category(), "cannot examine " + path);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

File::File(const std::string& path) : File(Descriptor(open_for_reading(path, false)), path) {}

std::optional<File> File::open_if_present(const std::string& path) {
  Descriptor descriptor(open_for_reading(path, true));
  if (descriptor.number() < 0) return std::nullopt;
  return File(std::move(descriptor), path);
}

File::File(Descriptor descriptor, std::string path)
    : descriptor_(std::move(descriptor)), path_(std::move(path)) {
  struct stat status{};
  if (::fstat(descriptor_.number(), &status) != 0) fail(errno, "examine", path_);
  if (!S_ISREG(status.st_mode)) throw DataError("it is not a regular file");
  version_ = version_in(status);
  modified_ = platform::times_of(status).modified;
  changed_ = platform::times_of(status).changed;
}

std::optional<File> File::open_if_present(const std::string& path, Access access,
                                          remote::Session& session) {
  if (!remote::is_remote(path)) return open_if_present(path);
  using Target = remote::Request::Target;
  File file(path, session);
  if (access == Access::kWhole)
    file.whole_ = session.reads().want({Target::kWhole, path, {}, 0, 0});
  const remote::TransferPtr transfer =
      file.whole_ ? file.whole_ : session.reads().want_for_good({Target::kVersion, path, {}, 0, 0});
  const std::optional<FileVersion>& version = session.await(transfer).version;
  if (!version) return std::nullopt;
  file.version_ = *version;
  return file;
}

File::File(const std::string& path, const FileVersion& version, remote::Session& session)
    : File(remote::is_remote(path) ? File(path, session) : File(path)) {
  if (is_remote()) version_ = version;
}

void File::want(uint64_t offset, uint64_t count, bool for_good) const {
  count = std::min(count, size() - std::min(offset, size()));
  if (count == 0 || whole_) return;
  if (is_remote()) {
    remote::Request request{remote::Request::Target::kRange, path_, version_, offset, count};
    remote::Reads& reads = session_->reads();
    session_->hold(for_good ? reads.want_for_good(std::move(request))
                            : reads.want(std::move(request)));
    return;
  }
  platform::advise_reading(descriptor(), offset, count);
}

std::optional<Bytes> File::borrow(uint64_t offset, size_t count,
                                  remote::TransferPtr& answer) const {
  // An idle thread goes on holding its last answer, and that counts against reading ahead.
  constexpr size_t kMaxAnswerBytes = 1 << 20;
  if (!is_remote()) return std::nullopt;
  answer = whole_ ? whole_
                  : session_->reads().covering(
                        {remote::Request::Target::kRange, path_, version_, offset, count});
  if (answer) {
    const Bytes data = session_->await(answer).data;
    const uint64_t start = offset - answer->request.offset;
    if (data.size() <= kMaxAnswerBytes && start + count <= data.size())
      return data.substr(static_cast<size_t>(start), count);
  }
  answer = nullptr;
  return std::nullopt;
}

void File::read_remote(uint64_t offset, size_t count, uint8_t* out) const {
  if (offset + count > size()) truncated(offset + count, size());
  while (count > 0) {
    const remote::TransferPtr transfer =
        whole_ ? whole_
               : session_->reads().want_front(
                     {remote::Request::Target::kRange, path_, version_, offset, count});
    const bool is_all =
        !whole_ && transfer->request.offset == offset && transfer->request.size == count;
    if (is_all && session_->reads().read_stored(*transfer, out)) return;
    const Bytes part = Bytes(session_->await(transfer).data)
                           .substr(static_cast<size_t>(offset - transfer->request.offset), count);
    if (part.empty()) truncated(offset + count, offset);
    out = std::copy_n(data_of(part), part.size(), out);
    offset += part.size();
    count -= part.size();
  }
}

int64_t File::fingerprint() const {
  if (is_remote()) return version_.tag;
  constexpr uint64_t kParts = 4;
  constexpr uint64_t kPartBytes = 16 << 10;
  const uint64_t part_bytes = size() <= kParts * kPartBytes ? size() : kPartBytes;
  const uint64_t parts = part_bytes == size() ? 1 : kParts;
  std::vector<uint64_t> words(static_cast<size_t>(part_bytes + 7) / 8);
  Key hash = Key{}.with(size());
  for (uint64_t i = 0; i < parts; ++i) {
    read((size() - part_bytes) * i / (kParts - 1), static_cast<size_t>(part_bytes),
         reinterpret_cast<uint8_t*>(words.data()));
    for (const uint64_t word : words) hash = hash.with(word);
  }
  return static_cast<int64_t>(hash.value);
}

void File::read(uint64_t offset, size_t count, uint8_t* out) const {
  if (offset > INT64_MAX - count)
    throw DataError("the offset " + std::to_string(offset) + " is absurd");
  if (is_remote()) {
    read_remote(offset, count, out);
    return;
  }
  for (size_t done = 0; done < count;) {
    const ssize_t got =
        ::pread(descriptor_.number(), out + done, count - done, static_cast<off_t>(offset + done));
    if (got > 0) {
      done += got;
    } else if (got == 0) {
      if (offset + done >= size()) truncated(offset + count, size());
      throw DataError("the file is truncated: it was cut short while it was open");
    } else if (errno != EINTR) {
      fail(errno, "read", path_);
    }
  }
}

}  // namespace turboloader
