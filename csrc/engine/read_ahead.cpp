#include "engine/read_ahead.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <utility>

#include "engine/platform.h"

namespace turboloader {

class ReadAhead::Shared : public std::enable_shared_from_this<Shared> {
 public:
  Shared(std::vector<std::shared_ptr<const Field>> fields, ReadOptions reading, uint64_t max_bytes)
      : fields_(std::move(fields)), reading_(std::move(reading)), max_bytes_(max_bytes) {}

  void submit(uint64_t batch, const std::vector<uint64_t>& indices) {
    const std::scoped_lock lock(mutex_);
    for (auto first = indices.begin(); first != indices.end();) {
      const auto end = first + std::min<ptrdiff_t>(kErrandSamples, indices.end() - first);
      errands_.push_back({batch, {std::exchange(first, end), end}});
    }
    rouse();
  }

  void release_before(uint64_t batch) {
    const std::scoped_lock lock(mutex_);
    released_ = batch;
    while (!errands_.empty() && errands_.front().batch < batch) errands_.pop_front();
    const auto end = hauls_.lower_bound(batch);
    for (auto each = hauls_.begin(); each != end; ++each) local_bytes_ -= each->second.local_bytes;
    hauls_.erase(hauls_.begin(), end);
    rouse();
  }

  void stop() {
    const std::scoped_lock lock(mutex_);
    stopped_ = true;
    hauls_.clear();
    changed_.notify_all();
  }

 private:
  static constexpr size_t kMaxScouts = 32;
  static constexpr ptrdiff_t kErrandSamples = 32;  // Among these, neighbours are merged.

  struct Errand {
    uint64_t batch;
    std::vector<uint64_t> indices;
  };

  struct Haul {
    std::vector<remote::TransferPtr> transfers;
    uint64_t local_bytes;
  };

  bool has_room(uint64_t own_bytes = 0) const {
    return local_bytes_ + own_bytes + std::max<int64_t>(reading_.remote->held_bytes(), 0) <
           max_bytes_;
  }

  bool has_work() const { return !errands_.empty() && has_room(); }

  void rouse() {
    if (stopped_ || !has_work()) return;
    if (idle_ > 0) {
      changed_.notify_one();
    } else if (scouts_ < kMaxScouts) {
      try {
        platform::start_thread("turboloader io", [self = shared_from_this()] {
          self->work();
        }).detach();
        ++scouts_;
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer will do, or none.
      }
    }
  }

  // As many of the samples as there is room for.
  void run(std::vector<uint64_t>& indices, ReadContext& reading) const {
    remote::Link& link = reading.files.link();
    auto next = indices.begin();
    do {
      try {
        for (const auto& field : fields_) field->scout(*next, reading);
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the worker will meet it.
      }
    } while (++next != indices.end() && !stopped_ && has_room(link.local_bytes));
    indices.erase(indices.begin(), next);
    try {
      link.start();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): likewise.
    }
  }

  void work() try {
    platform::claim_thread_data();
    ReadContext reading(reading_);
    remote::Link& link = reading.files.link();
    link.start_holding();
    std::unique_lock lock(mutex_);
    while (true) {
      ++idle_;
      while (!stopped_ && !has_work()) {
        if (!errands_.empty() && reading_.remote->is_guessing()) {
          changed_.wait_for(lock, std::chrono::milliseconds(5));
        } else {
          changed_.wait(lock);
        }
      }
      --idle_;
      if (stopped_) return;
      Errand errand = std::move(errands_.front());
      errands_.pop_front();
      rouse();
      lock.unlock();
      run(errand.indices, reading);
      Haul haul{link.let_go(), std::exchange(link.local_bytes, 0)};
      lock.lock();
      if (stopped_ || errand.batch < released_) continue;
      local_bytes_ += haul.local_bytes;
      hauls_.emplace(errand.batch, std::move(haul));
      if (errand.indices.empty()) continue;
      const auto is_earlier = [&](const Errand& each) { return each.batch < errand.batch; };
      errands_.insert(std::partition_point(errands_.begin(), errands_.end(), is_earlier), errand);
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): workers fetch what is left.
  }

  const std::vector<std::shared_ptr<const Field>> fields_;
  const ReadOptions reading_;
  const uint64_t max_bytes_;
  std::atomic<bool> stopped_{false};
  std::atomic<uint64_t> local_bytes_{0};

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable changed_;
  std::deque<Errand> errands_;
  std::multimap<uint64_t, Haul> hauls_;  // By batch.
  uint64_t released_ = 0;
  size_t scouts_ = 0;
  size_t idle_ = 0;
};

ReadAhead::ReadAhead(std::vector<std::shared_ptr<const Field>> fields, ReadOptions reading,
                     uint64_t max_bytes)
    : shared_(std::make_shared<Shared>(std::move(fields), std::move(reading), max_bytes)),
      process_(platform::process_id()) {}

void ReadAhead::submit(uint64_t batch, const std::vector<uint64_t>& indices) {
  shared_->submit(batch, indices);
}

void ReadAhead::release_before(uint64_t batch) { shared_->release_before(batch); }

// In a forked child the scouts are gone, and may have left the mutex locked.
void ReadAhead::stop() {
  if (process_ == platform::process_id()) shared_->stop();
}

}  // namespace turboloader
