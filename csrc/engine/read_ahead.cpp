#include "engine/read_ahead.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <utility>

#include "base/platform.h"

namespace turboloader {

class ReadAhead::Shared : public std::enable_shared_from_this<Shared> {
 public:
  Shared(std::vector<std::shared_ptr<const Field>> fields, ReadOptions read_options,
         uint64_t max_bytes)
      : fields_(std::move(fields)), options_(std::move(read_options)), max_bytes_(max_bytes) {}

  void submit(uint64_t batch, const std::vector<uint64_t>& indices) {
    // The threads run in any order, and this keeps their requests in that of the batches.
    const remote::Priority priority{false, std::chrono::steady_clock::now()};
    const std::scoped_lock lock(mutex_);
    for (auto first = indices.begin(); first != indices.end();) {
      const auto end = first + std::min<ptrdiff_t>(kGroupSamples, indices.end() - first);
      groups_.push_back({batch, priority, {std::exchange(first, end), end}});
    }
    wake_a_thread();
  }

  void release_before(uint64_t batch) {
    const std::scoped_lock lock(mutex_);
    released_ = batch;
    while (!groups_.empty() && groups_.front().batch < batch) groups_.pop_front();
    const auto end = fetched_.lower_bound(batch);
    for (auto each = fetched_.begin(); each != end; ++each)
      local_bytes_ -= each->second.local_bytes;
    fetched_.erase(fetched_.begin(), end);
    wake_a_thread();
  }

  void stop() {
    const std::scoped_lock lock(mutex_);
    stopped_ = true;
    fetched_.clear();
    changed_.notify_all();
  }

 private:
  static constexpr size_t kMaxThreads = 32;
  static constexpr ptrdiff_t kGroupSamples = 32;  // Among these, neighbours are merged.

  struct SampleGroup {
    uint64_t batch;
    remote::Priority priority;
    std::vector<uint64_t> indices;
  };

  struct Fetched {
    std::vector<remote::TransferPtr> transfers;
    uint64_t local_bytes;
  };

  bool is_under_budget(uint64_t own_bytes = 0) const {
    return local_bytes_ + own_bytes + std::max<int64_t>(options_.remote->held_bytes(), 0) <
           max_bytes_;
  }

  bool has_work() const { return !groups_.empty() && is_under_budget(); }

  void wake_a_thread() {
    if (stopped_ || !has_work()) return;
    if (idle_ > 0) {
      changed_.notify_one();
    } else if (threads_ < kMaxThreads) {
      try {
        platform::start_thread("turboloader io", [self = shared_from_this()] {
          self->work();
        }).detach();
        ++threads_;
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer will do, or none.
      }
    }
  }

  // Reads ahead for as many of the samples as the budget allows, and removes them from the group.
  void run(SampleGroup& group, ReadContext& context) const {
    std::vector<uint64_t>& indices = group.indices;
    remote::Session& session = context.files.session();
    auto next = indices.begin();
    do {
      try {
        for (const auto& field : fields_) field->read_ahead(*next, context);
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the worker will meet it.
      }
    } while (++next != indices.end() && !stopped_ && is_under_budget(session.local_bytes));
    indices.erase(indices.begin(), next);
    try {
      session.start(group.priority);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): likewise.
    }
  }

  void work() try {
    platform::claim_thread_data();
    ReadContext context(options_);
    remote::Session& session = context.files.session();
    session.start_holding();
    std::unique_lock lock(mutex_);
    while (true) {
      ++idle_;
      while (!stopped_ && !has_work()) {
        if (!groups_.empty() && options_.remote->is_guessing()) {
          changed_.wait_for(lock, std::chrono::milliseconds(5));
        } else {
          changed_.wait(lock);
        }
      }
      --idle_;
      if (stopped_) return;
      SampleGroup group = std::move(groups_.front());
      groups_.pop_front();
      wake_a_thread();
      lock.unlock();
      run(group, context);
      Fetched fetched{session.let_go(), std::exchange(session.local_bytes, 0)};
      lock.lock();
      if (stopped_ || group.batch < released_) continue;
      local_bytes_ += fetched.local_bytes;
      fetched_.emplace(group.batch, std::move(fetched));
      if (group.indices.empty()) continue;
      const auto is_earlier = [&](const SampleGroup& each) { return each.batch < group.batch; };
      groups_.insert(std::partition_point(groups_.begin(), groups_.end(), is_earlier), group);
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): workers fetch what is left.
  }

  const std::vector<std::shared_ptr<const Field>> fields_;
  const ReadOptions options_;
  const uint64_t max_bytes_;
  std::atomic<bool> stopped_{false};
  std::atomic<uint64_t> local_bytes_{0};

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable changed_;
  std::deque<SampleGroup> groups_;
  std::multimap<uint64_t, Fetched> fetched_;  // By batch.
  uint64_t released_ = 0;
  size_t threads_ = 0;
  size_t idle_ = 0;
};

ReadAhead::ReadAhead(std::vector<std::shared_ptr<const Field>> fields, ReadOptions read_options,
                     uint64_t max_bytes)
    : shared_(std::make_shared<Shared>(std::move(fields), std::move(read_options), max_bytes)),
      process_(platform::process_id()) {}

void ReadAhead::submit(uint64_t batch, const std::vector<uint64_t>& indices) {
  shared_->submit(batch, indices);
}

void ReadAhead::release_before(uint64_t batch) { shared_->release_before(batch); }

// In a forked child the threads are gone, and may have left the mutex locked.
void ReadAhead::stop() {
  if (process_ == platform::process_id()) shared_->stop();
}

}  // namespace turboloader
