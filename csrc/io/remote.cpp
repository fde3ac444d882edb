#include "io/remote.h"

#include <algorithm>
#include <system_error>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "io/disk_copies.h"
#include "io/spare_bodies.h"

namespace turboloader::remote {
namespace {

using Target = Request::Target;

constexpr uint64_t kMaxMergedBytes = uint64_t{4} << 20;
constexpr uint64_t kMaxKeptBytes = uint64_t{128} << 20;
// An object is taken to be this large until one has arrived.
constexpr uint64_t kGuessedBytes = uint64_t{4} << 20;
constexpr uint64_t kOverheadBytes = 512;

// Never destroyed: a thread that was left behind at exit may still be using it.
Host& host() {
  static auto& only = *new Host;
  return only;
}

uint64_t object_of(const Request& request) {
  const Key key = Key{}.with(request.path).with(static_cast<uint64_t>(request.target));
  return key.with(request.version.size).with(request.version.tag).value;
}

// Gaps are fetched too, so they may add up to only a small share.
bool joins(const Request& merged, const Request& next, uint64_t& gaps) {
  if (next.target != Target::kRange || merged.target != Target::kRange ||
      next.path != merged.path || !(next.version == merged.version)) {
    return false;
  }
  const uint64_t size = next.offset + next.size - merged.offset;
  const uint64_t gap = next.offset - std::min(next.offset, merged.offset + merged.size);
  if (size > kMaxMergedBytes || gaps + gap > size / 16) return false;
  gaps += gap;
  return true;
}

}  // namespace

void set_host(Host given) { host() = std::move(given); }

Transfer::Transfer(Request request, std::shared_ptr<std::atomic<int64_t>> held,
                   uint64_t expected_bytes)
    : request(std::move(request)),
      held_(std::move(held)),
      counted_(static_cast<int64_t>(expected_bytes)) {
  *held_ += counted_;
}

Transfer::~Transfer() {
  *held_ -= counted_;
  recycle_body(std::move(answer_.data));
}

bool MergedRequest::is_wanted() const {
  const std::shared_ptr<Reads> owner = reads.lock();
  if (!owner) return false;
  const std::scoped_lock lock(owner->mutex_);
  return !owner->is_cancelled_ && std::any_of(transfers.begin(), transfers.end(),
                                              [](const auto& each) { return !each.expired(); });
}

void MergedRequest::finish(Answer answer) const {
  if (const std::shared_ptr<Reads> owner = reads.lock()) owner->finish(*this, std::move(answer));
}

// The host is asked without the lock, since it has a lock of its own.
const Store& Reads::store_of(const std::string& path) {
  const std::string name = store_name(path);
  std::unique_lock lock(mutex_);
  if (const auto found = stores_.find(name); found != stores_.end()) return found->second;
  lock.unlock();
  if (!host().find_store) throw DataError("there is no store for " + plain_url(path));
  Store store = host().find_store(name);
  if (!uses_disk_) store.disk = nullptr;
  lock.lock();
  const Store& kept = stores_.try_emplace(name, store).first->second;
  lock.unlock();
  return kept;
}

// Ranges may overlap, so the nearest need not reach furthest.
TransferPtr Reads::find(const Request& request, uint64_t least_size) {
  constexpr int kLookBack = 8;
  const uint64_t object = object_of(request);
  TransferPtr best;
  uint64_t furthest = request.offset + least_size;
  auto at = live_.upper_bound({object, request.offset});
  for (int looked = 0; looked < kLookBack && at != live_.begin();) {
    if ((--at)->first.first != object) break;
    TransferPtr each = at->second.lock();
    if (!each || each->answer_.code != 0) {  // A network error may have been transient.
      at = live_.erase(at);
      continue;
    }
    ++looked;
    if (each->request.offset + each->request.size < furthest) continue;
    furthest = each->request.offset + each->request.size;
    best = std::move(each);
  }
  return best;
}

TransferPtr Reads::add(Request request) {
  if (live_.size() >= next_cleanup_) {
    for (auto at = live_.begin(); at != live_.end();) {
      at = at->second.expired() ? live_.erase(at) : std::next(at);
    }
    next_cleanup_ = 2 * live_.size() + 1024;
  }
  const RangeStart place{object_of(request), request.offset};
  uint64_t bytes = request.size;
  if (request.target == Target::kWhole) {
    is_guessing_ = whole_objects_ == 0;
    bytes = is_guessing_ ? kGuessedBytes : whole_bytes_ / whole_objects_;
  }
  auto transfer = std::make_shared<Transfer>(std::move(request), held_, bytes);
  live_.emplace(place, transfer);
  return transfer;
}

TransferPtr Reads::want(Request request) {
  const std::scoped_lock lock(mutex_);
  TransferPtr found = find(request, request.size);
  return found ? found : add(std::move(request));
}

TransferPtr Reads::want_for_good(Request request) {
  const std::scoped_lock lock(mutex_);
  TransferPtr found = find(request, request.size);
  if (found) return found;
  const uint64_t bytes = request.size + kOverheadBytes;
  if (kept_bytes_ + bytes > kMaxKeptBytes) {
    kept_.clear();
    kept_bytes_ = 0;
  }
  kept_bytes_ += bytes;
  return kept_.emplace_back(add(std::move(request)));
}

TransferPtr Reads::want_front(Request range) {
  const std::scoped_lock lock(mutex_);
  TransferPtr found = find(range, 1);
  return found ? found : add(std::move(range));
}

TransferPtr Reads::covering(const Request& range) {
  const std::scoped_lock lock(mutex_);
  TransferPtr found = find(range, range.size);
  return found && found->state_ != Transfer::State::kOnDisk ? found : nullptr;
}

void Reads::start(const std::vector<TransferPtr>& transfers, Priority priority) {
  std::vector<TransferPtr> own;
  {
    const std::scoped_lock lock(mutex_);
    for (const TransferPtr& each : transfers) {
      if (each->state_ != Transfer::State::kNew) continue;
      each->state_ = Transfer::State::kUnderWay;
      own.push_back(each);
    }
  }
  try {
    std::vector<TransferPtr> absent;
    std::copy_if(own.begin(), own.end(), std::back_inserter(absent),
                 [&](const TransferPtr& each) { return !find_on_disk(each, priority); });
    send(std::move(absent), priority);
  } catch (...) {
    for (const TransferPtr& each : own) give_up(*each);
    throw;
  }
}

// Whoever waits for it starts it again, and gets the error itself.
void Reads::give_up(Transfer& transfer) {
  const std::scoped_lock lock(mutex_);
  if (transfer.state_ == Transfer::State::kUnderWay) transfer.state_ = Transfer::State::kNew;
  changed_.notify_all();
}

// True if the disk cache will do. Its data is read by the first thread that waits for it.
bool Reads::find_on_disk(const TransferPtr& transfer, Priority priority) {
  const Request& request = transfer->request;
  const Store& store = store_of(request.path);
  if (!store.disk) return false;
  const DiskCopies copies(store, request.path);
  FileVersion version = request.version;
  if (request.target != Target::kRange) {
    const std::optional<DiskCopies::SeenVersion> seen = copies.last_seen();
    if (!seen || (seen->time < store.opened && request.target == Target::kVersion)) return false;
    version = seen->version;
    if (seen->time < store.opened) {  // Only its version is asked for, if we may have the rest.
      if (!copies.holds(version, 0, version.size)) return false;
      transfer->stored_version_ = version;
      MergedRequest check;
      check.request.target = Target::kVersion;
      check.request.path = request.path;
      check.priority = priority;
      check.transfers = {transfer};
      check.reads = weak_from_this();
      store.start({check});
      return true;
    }
    if (request.target == Target::kVersion) {
      settle(*transfer, {{}, version, {}, 0});
      return true;
    }
  }
  if (!copies.holds(version, request.offset,
                    request.target == Target::kRange ? request.size : version.size)) {
    return false;
  }
  const std::scoped_lock lock(mutex_);
  transfer->stored_version_ = version;
  transfer->state_ = Transfer::State::kOnDisk;
  changed_.notify_all();
  return true;
}

void Reads::load_from_disk(const TransferPtr& transfer) try {
  const Request& request = transfer->request;
  const FileVersion& version = transfer->stored_version_;
  const uint64_t size = request.target == Target::kRange ? request.size : version.size;
  auto data = DiskCopies(store_of(request.path), request.path).find(version, request.offset, size);
  if (data && data->size() == size) {
    settle(*transfer, {std::move(*data), version, {}, 0});
  } else {
    send({transfer}, kUrgent);
  }
} catch (...) {
  give_up(*transfer);
  throw;
}

void Reads::send(std::vector<TransferPtr> transfers, Priority priority) {
  std::sort(transfers.begin(), transfers.end(), [](const TransferPtr& a, const TransferPtr& b) {
    return std::tie(a->request.path, a->request.offset) <
           std::tie(b->request.path, b->request.offset);
  });
  std::map<const Store*, std::vector<MergedRequest>> requests;
  uint64_t gaps = 0;
  for (const TransferPtr& each : transfers) {
    std::vector<MergedRequest>& own = requests[&store_of(each->request.path)];
    if (own.empty() || !joins(own.back().request, each->request, gaps)) {
      own.push_back({each->request, priority, {}, weak_from_this()});
      gaps = 0;
    }
    Request& merged = own.back().request;
    merged.size = std::max(merged.size, each->request.offset + each->request.size - merged.offset);
    own.back().transfers.push_back(each);
  }
  for (auto& [store, own] : requests) store->start(std::move(own));
}

void Reads::finish(const MergedRequest& outgoing, Answer answer) {
  const Request& asked = outgoing.request;
  const bool is_range = asked.target == Target::kRange;
  if (is_range && answer.failure.empty() && answer.data.size() != asked.size) {
    answer.failure = answer.version ? "the object is truncated" : "the object has vanished";
  }
  {
    const std::scoped_lock lock(mutex_);
    totals_ = {totals_.requests + 1, totals_.bytes + answer.data.size()};
  }
  std::optional<DiskCopies> copies;
  const Store& store = store_of(asked.path);
  if (store.disk && answer.failure.empty() && answer.version && has_tag(*answer.version)) {
    copies.emplace(store, asked.path);
    if (!is_range) copies->record_seen(*answer.version);
  }

  for (const auto& held : outgoing.transfers) {
    const TransferPtr transfer = held.lock();
    if (!transfer) continue;
    const Request& request = transfer->request;
    if (request.target != asked.target && answer.version) {  // The check of a stored copy.
      if (!(*answer.version == transfer->stored_version_)) {
        send({transfer}, outgoing.priority);
        continue;
      }
      const std::scoped_lock lock(mutex_);
      transfer->state_ = Transfer::State::kOnDisk;
      changed_.notify_all();
      continue;
    }
    Answer own{{}, answer.version, answer.failure, answer.code};
    if (outgoing.transfers.size() == 1) {
      own.data.swap(answer.data);
    } else if (answer.failure.empty()) {
      own.data = answer.data.substr(request.offset - asked.offset, request.size);
    }
    if (copies && own.version && asked.target != Target::kVersion) {
      copies->keep(*own.version, request.offset, own.data);
    }
    settle(*transfer, std::move(own));
  }
}

void Reads::settle(Transfer& transfer, Answer answer) {
  const std::scoped_lock lock(mutex_);
  if (transfer.state_ == Transfer::State::kDone) return;
  const auto bytes = static_cast<int64_t>(answer.data.size());
  *held_ += bytes - std::exchange(transfer.counted_, bytes);
  if (transfer.request.target == Target::kWhole && bytes > 0) {
    ++whole_objects_;
    whole_bytes_ += bytes;
  }
  transfer.answer_ = std::move(answer);
  transfer.state_ = Transfer::State::kDone;
  if (transfer.is_awaited_) changed_.notify_all();
}

const Answer& Reads::await(const TransferPtr& transfer,
                           const std::function<void()>& while_waiting) {
  using State = Transfer::State;
  constexpr std::chrono::milliseconds kTimeout{50};
  const auto can_go_on = [&] { return is_cancelled_ || transfer->state_ != State::kUnderWay; };
  while (true) {
    std::unique_lock lock(mutex_);
    transfer->is_awaited_ = true;
    changed_.wait_for(lock, kTimeout, can_go_on);
    const State state = transfer->state_;
    if (state == State::kDone) break;
    if (is_cancelled_) throw std::runtime_error("reading was cancelled");
    if (state == State::kOnDisk) transfer->state_ = State::kUnderWay;
    lock.unlock();
    if (state == State::kNew) {
      start({transfer}, kUrgent);
    } else if (state == State::kOnDisk) {
      load_from_disk(transfer);
    } else {
      if (while_waiting) while_waiting();
      host().while_waiting();
    }
  }
  const Answer& answer = transfer->answer_;
  if (answer.code == ESTALE) throw FileChanged(transfer->request.path, answer.failure);
  if (answer.code != 0)
    throw std::system_error(answer.code, std::generic_category(), answer.failure);
  if (!answer.failure.empty()) throw DataError(answer.failure);
  return answer;
}

bool Reads::read_stored(const Transfer& range, uint8_t* out) {
  if (const std::scoped_lock lock(mutex_); range.state_ != Transfer::State::kOnDisk) return false;
  const auto& [target, path, version, offset, size] = range.request;
  const auto data = DiskCopies(store_of(path), path).find(version, offset, size);
  if (!data || data->size() != size) return false;
  copy_bytes(data->data(), data->size(), out);
  return true;
}

void Reads::cancel() {
  const std::scoped_lock lock(mutex_);
  is_cancelled_ = true;
  changed_.notify_all();
}

Reads::Totals Reads::take_totals() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(totals_, {});
}

}  // namespace turboloader::remote
