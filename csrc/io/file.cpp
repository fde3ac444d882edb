#include "io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace turboloader {
namespace {

static_assert(sizeof(off_t) == 8, "build with -D_FILE_OFFSET_BITS=64");

[[noreturn]] void fail(const char* action) {
  const int code = errno;
  const std::string what = std::string("cannot ") + action + " the file";
  // The process is at fault here, not the sample, which must not be skipped for it.
  if (code == EMFILE || code == ENFILE || code == ENOMEM) {
    throw std::system_error(code, std::generic_category(), what);
  }
  throw DataError(what + ": " + std::generic_category().message(code));
}

int open_for_reading(const std::string& path) {
  while (true) {
    // Without O_NONBLOCK, opening a FIFO would wait for a writer. Regular files ignore it.
    const int number = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (number >= 0) return number;
    if (errno != EINTR) fail("open");
  }
}

}  // namespace

File::Descriptor::~Descriptor() { ::close(number); }

File::File(const std::string& path) : descriptor_(open_for_reading(path)) {
  struct stat status{};
  if (::fstat(descriptor_.number, &status) != 0) fail("examine");
  if (!S_ISREG(status.st_mode)) throw DataError("it is not a regular file");
  size_ = status.st_size;
}

void File::read(uint64_t offset, size_t count, uint8_t* out) const {
  for (size_t done = 0; done < count;) {
    const ssize_t got =
        ::pread(descriptor_.number, out + done, count - done, static_cast<off_t>(offset + done));
    if (got > 0) {
      done += got;
    } else if (got == 0) {
      throw DataError("the file is truncated: expected " + std::to_string(offset + count) +
                      " bytes, found " + std::to_string(offset + done));
    } else if (errno != EINTR) {
      fail("read");
    }
  }
}

}  // namespace turboloader
