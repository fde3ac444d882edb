#include "engine/engine.h"

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <utility>

#include "base/platform.h"
#include "engine/ring.h"

namespace turboloader {
namespace {

BatchPlan with_gather_specs(BatchPlan plan) {
  for (OutputSpec& output : plan.outputs) {
    output.gather_spec = find_gather_spec(output, plan.read_options.max_bytes);
  }
  return plan;
}

}  // namespace

// All that workers touch. They own it together with the Engine, so that they can outlive it.
class Engine::Shared : public std::enable_shared_from_this<Shared> {
 public:
  Shared(BatchPlan plan, size_t depth)
      : plan_(with_gather_specs(std::move(plan))), depth_(depth), tasks_(depth * Batch::kMaxRuns) {}

  void start(size_t workers) {
    if (workers == 0) own_workspace_.emplace(plan_.read_options);
    const std::scoped_lock lock(mutex_);
    threads_.reserve(workers);
    for (size_t i = 0; i < workers; ++i) {
      // A failure to allocate it can be reported from here, and not from the worker.
      auto body = [self = shared_from_this(),
                   own = std::make_shared<Workspace>(plan_.read_options)] { self->work(*own); };
      threads_.push_back(platform::start_thread("turboloader", std::move(body)));
      ++running_;
      ++awake_;
    }
  }

  void submit(BatchIndices batch_indices) {
    const auto out_of_range = [&](uint64_t index) { return index >= plan_.dataset_size; };
    if (batch_indices.indices.empty() ||
        batch_indices.indices.size() != batch_indices.positions.size() ||
        std::any_of(batch_indices.indices.begin(), batch_indices.indices.end(), out_of_range)) {
      throw std::invalid_argument("a request needs indices in range, and a position for each");
    }
    if (pending_.size() == depth_) throw std::logic_error("more batches than the engine's depth");

    PendingBatch& pending = pending_.emplace_back(plan_, std::move(batch_indices), run_length_);
    const size_t runs = pending.batch.runs();
    for (size_t run = 0; run < runs; ++run) tasks_.push(&pending);
    if (had_to_wait_ && runs >= kManyRuns) {
      const std::scoped_lock lock(mutex_);
      wake(runs);
    } else {
      wake_if_behind();
    }
  }

  std::optional<BatchResult> next(std::chrono::duration<double> timeout) {
    if (pending_.empty()) throw std::logic_error("no batch was submitted");
    PendingBatch& pending = pending_.front();
    const auto deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(timeout);
    const auto over = [&] { return pending.finished || stopped_; };
    had_to_wait_ = !over();
    if (own_workspace_) {
      Workspace& workspace = *own_workspace_;
      while (!over() && work_once(workspace) && Clock::now() < deadline) {
      }
    } else if (had_to_wait_) {
      std::unique_lock lock(mutex_);
      if (tasks_.size() > 0) wake(1);
      progress_.wait_until(lock, deadline, over);
    }
    if (!pending.finished) return std::nullopt;
    BatchResult result = pending.batch.take_result();
    pending_.pop_front();
    adapt_to(result);
    const remote::Reads::Totals fetched = plan_.read_options.remote->take_totals();
    result.costs.requests = fetched.requests;
    result.costs.bytes_fetched = fetched.bytes;
    return result;
  }

  void stop() {
    std::unique_lock lock(mutex_);
    stopped_ = true;
    plan_.read_options.remote->cancel();
    work_arrived_.notify_all();
    progress_.notify_all();
    std::vector<std::thread> threads = std::exchange(threads_, {});
    // A callback can set off the garbage collector, and so a worker can find itself here.
    const bool on_worker = std::any_of(threads.begin(), threads.end(), [](const std::thread& t) {
      return t.get_id() == std::this_thread::get_id();
    });
    const bool ended = !threads.empty() && !on_worker &&
                       progress_.wait_for(lock, kGrace, [&] { return running_ == 0; });
    lock.unlock();
    for (std::thread& thread : threads) ended ? thread.join() : thread.detach();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kGrace{500};
  static constexpr size_t kManyRuns = 4;

  struct PendingBatch {
    PendingBatch(const BatchPlan& plan, BatchIndices batch_indices, size_t run_length)
        : batch(plan, std::move(batch_indices), run_length) {}

    Batch batch;
    std::atomic<bool> finished{false};
  };

  // A run should be long enough to hide the cost of claiming it. No result depends on its length.
  void adapt_to(const BatchResult& result) {
    constexpr double kRunSeconds = 100e-6;
    const auto& stages = result.costs.seconds;
    const double seconds = std::accumulate(stages.begin(), stages.end(), 1e-9);
    const auto samples = static_cast<double>(std::max<size_t>(result.indices.size(), 1));
    run_length_ = static_cast<size_t>(std::clamp(kRunSeconds * samples / seconds, 1.0, 1024.0));
    task_seconds_ = seconds / std::ceil(samples / static_cast<double>(run_length_));
  }

  // The caller holds the mutex.
  void wake(size_t wanted) {
    const size_t count = std::min<size_t>(wanted, running_ - awake_);
    awake_ += count;
    wakings_ += count;
    if (count == 1) work_arrived_.notify_one();
    if (count > 1) work_arrived_.notify_all();
  }

  // Wakes a worker if there is enough for it to do, or if the queue would otherwise run low.
  void wake_if_behind() {
    constexpr double kWorthWaking = 500e-6;
    const size_t tasks = tasks_.size();
    const size_t awake = awake_;
    const double share =
        static_cast<double>(tasks) * task_seconds_ / static_cast<double>(awake + 1);
    if (share < kWorthWaking && (awake > 0 || 2 * tasks < depth_)) return;
    const std::scoped_lock lock(mutex_);
    wake(1);
  }

  // Returns false if there was no task.
  bool work_once(Workspace& workspace) {
    const std::optional<PendingBatch*> pending = tasks_.pop();
    if (awake_ < running_) wake_if_behind();
    if (pending && (*pending)->batch.work(workspace, stopped_)) {
      const std::scoped_lock lock(mutex_);
      (*pending)->finished = true;
      progress_.notify_all();
    }
    return pending.has_value();
  }

  void work(Workspace& workspace) {
    platform::claim_thread_data();
    while (!stopped_) {
      if (work_once(workspace)) continue;
      std::unique_lock lock(mutex_);
      if (tasks_.size() > 0) continue;
      --awake_;
      work_arrived_.wait(lock, [&] { return stopped_ || wakings_ > 0; });
      if (!stopped_) --wakings_;
    }
    const std::scoped_lock lock(mutex_);
    --running_;
    progress_.notify_all();
  }

  const BatchPlan plan_;
  const size_t depth_;
  size_t run_length_ = 1;
  bool had_to_wait_ = true;  // The last batch was not ready when the caller asked for it.
  std::atomic<double> task_seconds_{1};  // Until a batch has been timed, tasks count as long.
  std::deque<PendingBatch> pending_;  // The oldest is first. Workers reach them only through tasks.
  std::optional<Workspace> own_workspace_;
  Ring<PendingBatch*> tasks_;
  std::atomic<bool> stopped_{false};

  std::mutex mutex_;  // It is only for sleeping and waking. No task passes through it.
  std::condition_variable work_arrived_;
  std::condition_variable progress_;
  std::vector<std::thread> threads_;
  // These count workers, and change only under the mutex.
  std::atomic<size_t> running_{0};
  std::atomic<size_t> awake_{0};  // This includes those that are to wake up,
  size_t wakings_ = 0;            // which are so many.
};

Engine::Engine(BatchPlan plan, size_t workers, size_t depth)
    : shared_(std::make_shared<Shared>(std::move(plan), depth)), process_(platform::process_id()) {
  try {
    shared_->start(workers);
  } catch (...) {
    shared_->stop();
    throw;
  }
}

Engine::~Engine() { stop(); }

void Engine::submit(BatchIndices batch_indices) { shared_->submit(std::move(batch_indices)); }

std::optional<BatchResult> Engine::next(std::chrono::duration<double> timeout) {
  return shared_->next(timeout);
}

// In a forked child the workers are gone and may have left a mutex locked. Their references are
// never released there, so the shared state is simply never touched again.
void Engine::stop() {
  if (process_ == platform::process_id()) shared_->stop();
}

}  // namespace turboloader
