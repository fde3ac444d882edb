#include "engine/engine.h"

#include <algorithm>
#include <condition_variable>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <utility>

#include "engine/platform.h"
#include "engine/ring.h"

namespace turboloader {

// All that workers touch. They own it together with the Engine, so that they can outlive it.
class Engine::Shared : public std::enable_shared_from_this<Shared> {
 public:
  Shared(BatchPlan recipe, size_t depth)
      : recipe_(std::move(recipe)), depth_(depth), tickets_(depth * Batch::kMaxRuns) {}

  void start(size_t workers) {
    if (workers == 0) own_workspace_.emplace(recipe_.reading);
    const std::scoped_lock lock(mutex_);
    threads_.reserve(workers);
    for (size_t i = 0; i < workers; ++i) {
      // A failure to allocate it can be reported from here, and not from the worker.
      auto body = [self = shared_from_this(), own = std::make_shared<Workspace>(recipe_.reading)] {
        self->work(*own);
      };
      threads_.push_back(platform::start_thread("turboloader", std::move(body)));
      ++running_;
    }
  }

  void submit(BatchIndices request) {
    const auto out_of_range = [&](uint64_t index) { return index >= recipe_.dataset_size; };
    if (request.indices.empty() || request.indices.size() != request.positions.size() ||
        std::any_of(request.indices.begin(), request.indices.end(), out_of_range)) {
      throw std::invalid_argument("a request needs indices in range, and a position for each");
    }
    if (jobs_.size() == depth_) throw std::logic_error("more batches than the engine's depth");

    Job& job = jobs_.emplace_back(recipe_, std::move(request), run_length_);
    for (size_t run = job.batch.runs(); run > 0; --run) tickets_.push(&job);
    // A worker that saw the ring empty holds the mutex until it sleeps, and so gets the call.
    {
      const std::scoped_lock lock(mutex_);
    }
    work_arrived_.notify_all();
  }

  std::optional<BatchResult> next(std::chrono::duration<double> patience) {
    if (jobs_.empty()) throw std::logic_error("no batch was submitted");
    Job& job = jobs_.front();
    const auto deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(patience);
    const auto over = [&] { return job.finished || stopped_; };
    if (own_workspace_) {
      Workspace& workspace = *own_workspace_;
      while (!over() && work_once(workspace) && Clock::now() < deadline) {
      }
    } else {
      std::unique_lock lock(mutex_);
      progress_.wait_until(lock, deadline, over);
    }
    if (!job.finished) return std::nullopt;
    BatchResult result = job.batch.take_result();
    jobs_.pop_front();
    adapt_run_length(result);
    const remote::Reads::Totals fetched = recipe_.reading.remote->take_totals();
    result.costs.requests = fetched.requests;
    result.costs.bytes_fetched = fetched.bytes;
    return result;
  }

  void stop() {
    std::unique_lock lock(mutex_);
    stopped_ = true;
    recipe_.reading.remote->cancel();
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

  struct Job {
    Job(const BatchPlan& recipe, BatchIndices request, size_t run_length)
        : batch(recipe, std::move(request), run_length) {}

    Batch batch;
    std::atomic<bool> finished{false};
  };

  // A run should be long enough to hide the cost of claiming it. No result depends on its length.
  void adapt_run_length(const BatchResult& result) {
    constexpr double kRunSeconds = 100e-6;
    const auto& stages = result.costs.seconds;
    const double seconds = std::accumulate(stages.begin(), stages.end(), 1e-9);
    const auto samples = static_cast<double>(result.indices.size());
    run_length_ = static_cast<size_t>(std::clamp(kRunSeconds * samples / seconds, 1.0, 1024.0));
  }

  // False if there was no ticket.
  bool work_once(Workspace& workspace) {
    const std::optional<Job*> job = tickets_.pop();
    if (job && (*job)->batch.work(workspace, stopped_)) {
      const std::scoped_lock lock(mutex_);
      (*job)->finished = true;
      progress_.notify_all();
    }
    return job.has_value();
  }

  void work(Workspace& workspace) {
    platform::claim_thread_data();
    while (!stopped_) {
      if (work_once(workspace)) continue;
      std::unique_lock lock(mutex_);
      work_arrived_.wait(lock, [&] { return stopped_ || !tickets_.empty(); });
    }
    const std::scoped_lock lock(mutex_);
    --running_;
    progress_.notify_all();
  }

  const BatchPlan recipe_;
  const size_t depth_;
  size_t run_length_ = 1;
  std::deque<Job> jobs_;  // Oldest first. Workers reach them only through tickets.
  std::optional<Workspace> own_workspace_;
  Ring<Job*> tickets_;
  std::atomic<bool> stopped_{false};

  std::mutex mutex_;  // For sleeping and waking; no ticket passes through it.
  std::condition_variable work_arrived_;
  std::condition_variable progress_;
  std::vector<std::thread> threads_;
  size_t running_ = 0;
};

Engine::Engine(BatchPlan recipe, size_t workers, size_t depth)
    : shared_(std::make_shared<Shared>(std::move(recipe), depth)),
      process_(platform::process_id()) {
  try {
    shared_->start(workers);
  } catch (...) {
    shared_->stop();
    throw;
  }
}

Engine::~Engine() { stop(); }

void Engine::submit(BatchIndices request) { shared_->submit(std::move(request)); }

std::optional<BatchResult> Engine::next(std::chrono::duration<double> patience) {
  return shared_->next(patience);
}

// In a forked child the workers are gone and may have left a mutex locked. Their references are
// never released there, so the shared state is simply never touched again.
void Engine::stop() {
  if (process_ == platform::process_id()) shared_->stop();
}

}  // namespace turboloader
