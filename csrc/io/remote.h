// Reads of objects on other machines.
//
// This knows no protocol: a store makes the requests, with http/client.h. Here we decide what to
// ask for, merge neighbours, and keep the answers for as long as anyone holds them.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/content_cache.h"
#include "io/file_version.h"
#include "io/remote_path.h"

namespace turboloader::remote {

// A server that gives neither an ETag nor a date gives no tag, and then nothing may be cached.
inline bool has_tag(const FileVersion& version) { return version.tag != 0; }

struct Request {
  enum class Target : uint8_t { kRange, kWhole, kVersion };

  Target target = Target::kRange;
  std::string path;
  FileVersion version;  // A range must come from this version.
  uint64_t offset = 0;
  uint64_t size = 0;
};

struct Answer {
  std::string data;
  std::optional<FileVersion> version;  // It is empty if there is no such object.
  std::string failure;
  int code = 0;  // This is an errno if the data is not to blame. ESTALE means that it has changed.
};

// A store makes only so many requests at a time, and the others wait for a place.
struct Priority {
  bool is_urgent = false;  // A thread is waiting for it, so it needs no place.
  // The earliest gets the next place. Only reading ahead gives a time, so all else goes before it.
  std::chrono::steady_clock::time_point since{};
};
constexpr Priority kUrgent{true};

class Reads;

// A Transfer is a request and, in time, its answer. Whoever holds it keeps the answer in memory.
class Transfer {
 public:
  Transfer(Request request, std::shared_ptr<std::atomic<int64_t>> held, uint64_t expected_bytes);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer();

  const Request request;

 private:
  friend class Reads;
  enum class State : uint8_t { kNew, kOnDisk, kUnderWay, kDone };

  std::shared_ptr<std::atomic<int64_t>> held_;
  int64_t counted_;
  State state_ = State::kNew;  // This and the rest are guarded by the mutex of its Reads.
  bool is_awaited_ = false;
  FileVersion stored_version_;
  Answer answer_;
};
using TransferPtr = std::shared_ptr<Transfer>;

// A MergedRequest is what is sent to a store. It serves one transfer, or several that lie close.
struct MergedRequest {
  Request request;
  Priority priority;
  std::vector<std::weak_ptr<Transfer>> transfers;
  std::weak_ptr<Reads> reads;

  bool is_wanted() const;
  void finish(Answer answer) const;
};

struct Store {
  std::function<void(std::vector<MergedRequest>)>
      start;                           // Does not wait. Each call must be finished.
  std::shared_ptr<ContentCache> disk;  // May be null.
  int64_t opened = 0;  // What was seen of an object before this time must be checked again.
  // This hashes the settings, such as an endpoint, that decide what a URL stands for.
  uint64_t realm = 0;
};

struct Host {
  std::function<Store(const std::string& name)> find_store;
  std::function<void()> while_waiting;  // May throw.
};

// Call this once, before any remote path is used.
void set_host(Host host);

// Reads holds the transfers of one epoch, for all its threads. It must be owned by a shared_ptr.
class Reads : public std::enable_shared_from_this<Reads> {
 public:
  struct Totals {
    uint64_t requests = 0;
    uint64_t bytes = 0;
  };

  // Without `uses_disk`, it leaves the stores' disk caches alone.
  explicit Reads(bool uses_disk = true) : uses_disk_(uses_disk) {}

  // Returns a live transfer that covers the request, or else a new one, which is yet to be started.
  TransferPtr want(Request request);
  // This is like `want`, but keeps the transfer alive, as long as such transfers take little
  // memory.
  TransferPtr want_for_good(Request request);
  // The live one that reaches furthest from the first byte of this range, or else as `want`.
  TransferPtr want_front(Request range);
  // The live one that covers this range, or null if there is none or its data is on disk.
  TransferPtr covering(const Request& range);

  void start(const std::vector<TransferPtr>& transfers, Priority priority);

  // Throws DataError, or std::system_error for a fault of the network or the credentials.
  const Answer& await(const TransferPtr& transfer, const std::function<void()>& while_waiting = {});

  // If a range is on disk, reads all of it from there. Nothing is kept, which spares fresh memory.
  bool read_stored(const Transfer& range, uint8_t* out);

  // Ends all waits, now and later.
  void cancel();

  int64_t held_bytes() const { return *held_; }
  // While it is, `held_bytes` is too high, and falls as whole objects come.
  bool is_guessing() const { return is_guessing_; }
  Totals take_totals();

 private:
  friend struct MergedRequest;
  using RangeStart = std::pair<uint64_t, uint64_t>;  // This is an object and an offset in it.

  const Store& store_of(const std::string& path);
  TransferPtr find(const Request& request, uint64_t least_size);
  TransferPtr add(Request request);
  void give_up(Transfer& transfer);
  bool find_on_disk(const TransferPtr& transfer, Priority priority);
  void load_from_disk(const TransferPtr& transfer);
  void send(std::vector<TransferPtr> transfers, Priority priority);
  void finish(const MergedRequest& outgoing, Answer answer);
  void settle(Transfer& transfer, Answer answer);

  const bool uses_disk_;
  std::shared_ptr<std::atomic<int64_t>> held_ = std::make_shared<std::atomic<int64_t>>(0);
  std::mutex mutex_;  // Guards what follows.
  std::condition_variable changed_;
  std::map<std::string, Store> stores_;
  std::multimap<RangeStart, std::weak_ptr<Transfer>> live_;
  size_t next_cleanup_ = 1024;
  std::vector<TransferPtr> kept_;
  uint64_t kept_bytes_ = 0;
  uint64_t whole_objects_ = 0;  // These count the whole objects that have arrived, and their bytes.
  uint64_t whole_bytes_ = 0;
  std::atomic<bool> is_guessing_{false};
  Totals totals_;
  bool is_cancelled_ = false;
};

}  // namespace turboloader::remote
