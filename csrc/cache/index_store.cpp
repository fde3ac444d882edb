#include "cache/index_store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <filesystem>
#include <future>
#include <thread>

#include "base/platform.h"
#include "base/random.h"
#include "base/serial.h"
#include "kernels/crc32c.h"

namespace turboloader {
namespace {

using namespace std::chrono_literals;

// A stored index is this, then its identity, content and appendix.
struct IndexHeader {
  uint64_t content_bytes;
  uint64_t checksum;
};

bool write_all(const Descriptor& file, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file.number(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

bool is_at(const Descriptor& file, const std::string& path) {
  struct stat held{};
  struct stat named{};
  return ::fstat(file.number(), &held) == 0 && ::stat(path.c_str(), &named) == 0 &&
         held.st_ino == named.st_ino;
}

// The file that an index is written to before it gets its name. It is also the lock, which the
// system lifts if its holder dies. A holder that is suspended keeps it, so the holder touches the
// file while it runs, and the others replace a file that has stood still for too long.
class Draft {
 public:
  Draft(std::string path, const std::function<void()>& while_waiting) : path_(std::move(path)) {
    std::error_code ignored;
    std::filesystem::create_directories(std::filesystem::path(path_).parent_path(), ignored);
    if (!lock(while_waiting)) {
      file_ = Descriptor(-1);
      return;
    }
    heartbeat_ = std::thread([this, done = done_.get_future()] {
      while (done.wait_for(kHeartbeat) == std::future_status::timeout) {
        ::futimens(file_.number(), nullptr);
      }
    });
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (file_.number() < 0) return;
    done_.set_value();
    heartbeat_.join();
    if (is_at(file_, path_)) ::unlink(path_.c_str());
    ::flock(file_.number(), LOCK_UN);  // Closing is not enough: a forked child may share it.
  }

  const Descriptor& file() const { return file_; }
  bool publish(const std::string& path) const {
    return is_at(file_, path_) && ::rename(path_.c_str(), path.c_str()) == 0;
  }

 private:
  static constexpr auto kHeartbeat = 250ms;
  static constexpr auto kTimeout = 3s;  // Some file systems keep times in whole seconds.

  bool lock(const std::function<void()>& while_waiting) {
    using Clock = std::chrono::steady_clock;
    int64_t last_beat = 0;
    Clock::time_point deadline = Clock::now() + kTimeout;
    for (int attempts = 0; attempts < 100;) {
      // It is opened anew each time, since only that makes NFS fetch its times.
      file_ = Descriptor(::open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
      struct stat status{};
      if (file_.number() < 0 || ::fstat(file_.number(), &status) != 0) return false;
      // Where there are no locks, writers may mix, and then the checksum fails.
      if (::flock(file_.number(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) {
        if (is_at(file_, path_)) return true;
        ++attempts;  // The holder before us renamed or removed it.
        continue;
      }
      const int64_t beat = platform::times_of(status).modified;
      if (std::exchange(last_beat, beat) != beat) deadline = Clock::now() + kTimeout;
      if (Clock::now() > deadline && is_at(file_, path_) && ::unlink(path_.c_str()) != 0 &&
          errno != ENOENT) {
        return false;
      }
      while_waiting();
      std::this_thread::sleep_for(5ms);
    }
    return false;
  }

  std::string path_;
  Descriptor file_{-1};
  std::promise<void> done_;
  std::thread heartbeat_;
};

}  // namespace

IndexEntry::IndexEntry(const std::string& folder, Bytes kind, const std::string& path,
                       const File& file)
    : changed_(file.changed()) {
  const std::string lasting = remote::plain_url(path);
  Serializer identity;
  identity.put_bytes(kind);
  identity.put_bytes(lasting);
  identity.put(file.size());
  identity.put(file.modified());
  identity.put(file.changed());
  identity_ = identity.take();
  if (folder.empty() || (file.is_remote() && !remote::has_tag(file.version()))) return;
  // The name leaves out the file's version, so that a new index replaces the stale one.
  std::array<char, 17> name{};
  std::snprintf(name.data(), name.size(), "%016" PRIx64, Key{}.with(kind).with(lasting).value);
  location_ = folder + "/indexes/" + name.data();
}

StoredIndex IndexEntry::get(const std::function<StoredIndex()>& build,
                            const std::function<void()>& while_waiting) const {
  if (location_.empty()) return build();
  if (std::optional<StoredIndex> stored = load()) return std::move(*stored);
  const Draft draft(location_ + ".draft", while_waiting);
  if (std::optional<StoredIndex> stored = load()) return std::move(*stored);
  outwait_clock_tick();
  StoredIndex index = build();
  if (store(draft.file(), index) && draft.publish(location_)) std::string().swap(index.appendix);
  return index;
}

// File times move in ticks of up to 10 ms. A change later in the same tick would go unnoticed.
void IndexEntry::outwait_clock_tick() const {
  constexpr auto kTick = 12ms;
  const auto age =
      std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(changed_);
  if (age > 0ms && age < kTick) std::this_thread::sleep_for(kTick - age);
}

std::optional<StoredIndex> IndexEntry::load() const try {
  const std::optional<File> file = File::open_if_present(location_);
  if (!file) return std::nullopt;
  std::string front(sizeof(IndexHeader) + identity_.size(), '\0');
  file->read(0, front.size(), reinterpret_cast<uint8_t*>(front.data()));
  const auto header = Deserializer(front).get<IndexHeader>();
  if (Bytes(front).substr(sizeof(IndexHeader)) != identity_) return std::nullopt;

  StoredIndex index;
  index.content.resize(checked_size("index", header.content_bytes, file->size()));
  file->read(front.size(), index.content.size(), reinterpret_cast<uint8_t*>(index.content.data()));
  if (crc32c(index.content) != header.checksum) return std::nullopt;
  ::futimens(file->descriptor(), nullptr);  // Those that were used longest ago are evicted first.
  return index;
} catch (const std::runtime_error&) {
  return std::nullopt;
}

bool IndexEntry::store(const Descriptor& draft, const StoredIndex& index) const {
  Serializer header;
  header.put(IndexHeader{index.content.size(), crc32c(index.content)});
  return draft.number() >= 0 && ::ftruncate(draft.number(), 0) == 0 &&
         write_all(draft, header.take() + identity_) && write_all(draft, index.content) &&
         write_all(draft, index.appendix);
}

bool IndexEntry::read_appendix(uint64_t offset, size_t count, uint8_t* out) const try {
  const File file(location_);
  IndexHeader header{};
  file.read(0, sizeof(header), reinterpret_cast<uint8_t*>(&header));
  file.read(sizeof(header) + identity_.size() + header.content_bytes + offset, count, out);
  return true;
} catch (const std::runtime_error&) {
  return false;
}

void IndexEntry::discard() const { ::unlink(location_.c_str()); }

}  // namespace turboloader
