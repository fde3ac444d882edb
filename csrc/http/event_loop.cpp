#include "http/event_loop.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>
#include <thread>

#include "base/platform.h"
#include "io/spare_bodies.h"

namespace turboloader::http {
namespace {

// So often, the loop looks for work that has stalled or is no longer wanted, and for having none.
constexpr std::chrono::milliseconds kSweepPeriod{50};
// With so many transfers, a wake-up for each packet costs more than the packets do. So the loop
// then lets what arrives within a period gather.
constexpr size_t kManyTransfers = 32;
constexpr std::chrono::milliseconds kGatheringPeriod{2};
constexpr long kMaxConnections = 192;

}  // namespace

std::shared_ptr<EventLoop> EventLoop::of_this_process() {
  static auto& loops = *new std::map<int64_t, std::weak_ptr<EventLoop>>;
  const int64_t process = platform::process_id();
  const std::scoped_lock lock(platform::fork_safe_mutex());
  std::shared_ptr<EventLoop> loop = loops[process].lock();
  if (!loop) {
    loop.reset(new EventLoop, [process](const EventLoop* own) {
      if (platform::process_id() == process) delete own;  // A child would end its parent's TLS.
    });
    loops[process] = loop;
  }
  return loop;
}

EventLoop::EventLoop() : multi_(curl::api().multi_init(), curl::api().multi_cleanup) {
  if (!multi_) throw std::bad_alloc();
  std::array<int, 2> ends{};
  if (::pipe(ends.data()) != 0) {
    const int code = errno;
    throw std::system_error(code, std::generic_category(), "cannot make a pipe");
  }
  wake_reader_ = Descriptor(ends[0]);
  wake_writer_ = Descriptor(ends[1]);
  for (const int end : ends) {
    ::fcntl(end, F_SETFD, FD_CLOEXEC);
    ::fcntl(end, F_SETFL, O_NONBLOCK);
  }
  sockets_.push_back({wake_reader_.number(), POLLIN, 0});
  const auto set = curl::api().multi_setopt;
  set(multi_.get(), curl::kMaxConnects, kMaxConnections);
  set(multi_.get(), curl::kSocketFunction, on_socket);
  set(multi_.get(), curl::kSocketData, this);
  set(multi_.get(), curl::kTimerFunction, on_timeout);
  set(multi_.get(), curl::kTimerData, this);
}

EventLoop::~EventLoop() { remote::free_spare_bodies(); }

int EventLoop::on_socket(curl::Easy* /*easy*/, int socket, int events, void* loop,
                         void* /*own*/) noexcept {
  std::vector<pollfd>& sockets = static_cast<EventLoop*>(loop)->sockets_;
  const auto is_it = [socket](const pollfd& each) { return each.fd == socket; };
  sockets.erase(std::remove_if(sockets.begin(), sockets.end(), is_it), sockets.end());
  const int wanted =
      ((events & curl::kIn) != 0 ? POLLIN : 0) | ((events & curl::kOut) != 0 ? POLLOUT : 0);
  if (wanted != 0) sockets.push_back({socket, static_cast<short>(wanted), 0});
  return 0;
}

int EventLoop::on_timeout(curl::Multi* /*multi*/, long milliseconds, void* loop) noexcept {
  std::optional<Clock::time_point>& deadline = static_cast<EventLoop*>(loop)->curl_deadline_;
  deadline.reset();
  if (milliseconds >= 0) deadline = Clock::now() + std::chrono::milliseconds(milliseconds);
  return 0;
}

void EventLoop::post(Task task) {
  const std::scoped_lock lock(mutex_);
  if (!is_running_) {
    platform::start_thread("turbo-network", [self = shared_from_this()] { self->run(); }).detach();
    is_running_ = true;
  } else if (posted_.empty()) {
    [[maybe_unused]] const auto ignored = ::write(wake_writer_.number(), "", 1);
  }
  posted_.push_back(std::move(task));
}

void EventLoop::wait(Seconds delay, IsWanted is_wanted, Task then) {
  timers_.emplace(Clock::now() + std::chrono::duration_cast<Clock::duration>(delay),
                  Timer{std::move(is_wanted), std::move(then)});
}

void EventLoop::send(std::unique_ptr<Exchange> exchange, IsWanted is_wanted,
                     std::function<void(Response)> then) {
  curl::Easy* const handle = exchange->handle();
  transfers_.emplace(handle, Transfer{std::move(then), std::move(is_wanted), std::move(exchange)});
  if (curl::api().multi_add_handle(multi_.get(), handle) != 0) finish(handle, curl::kOutOfMemory);
}

void EventLoop::run() {
  platform::claim_thread_data();
  Clock::time_point next_sweep = Clock::now() + kSweepPeriod;
  for (bool sweeps = false; run_tasks(sweeps && transfers_.empty() && timers_.empty());) {
    Clock::time_point until = std::min(next_sweep, curl_deadline_.value_or(next_sweep));
    if (!timers_.empty()) until = std::min(until, timers_.begin()->first);
    poll_sockets(until);

    const Clock::time_point now = Clock::now();
    if (curl_deadline_ && *curl_deadline_ <= now) {
      curl_deadline_.reset();
      act(curl::kSocketTimeout, 0);
    }
    sweeps = now >= next_sweep;
    run_timers(now, sweeps);
    if (!sweeps) continue;
    sweep_transfers(now);
    next_sweep = now + kSweepPeriod;
  }
}

// Returns false if the thread must end.
bool EventLoop::run_tasks(bool may_stop) {
  std::vector<Task> tasks;
  {
    const std::scoped_lock lock(mutex_);
    tasks.swap(posted_);
    is_running_ = !(may_stop && tasks.empty());
    if (!is_running_) return false;
  }
  for (const Task& task : tasks) task();
  return true;
}

void EventLoop::poll_sockets(Clock::time_point until) {
  if (transfers_.size() >= kManyTransfers)
    std::this_thread::sleep_until(polled_ + kGatheringPeriod);
  polled_ = Clock::now();
  const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(until - Clock::now()).count();
  if (::poll(sockets_.data(), sockets_.size(), std::max<int>(timeout, 0)) <= 0) return;
  std::vector<pollfd> ready;  // Acting on one changes the list.
  std::copy_if(sockets_.begin(), sockets_.end(), std::back_inserter(ready),
               [](const pollfd& each) { return each.revents != 0; });
  for (const pollfd& each : ready) {
    if (each.fd == wake_reader_.number()) {
      std::array<char, 64> drained{};
      [[maybe_unused]] const auto ignored = ::read(each.fd, drained.data(), drained.size());
      continue;
    }
    act(each.fd, ((each.revents & (POLLIN | POLLHUP)) != 0 ? curl::kIn : 0) |
                     ((each.revents & POLLOUT) != 0 ? curl::kOut : 0) |
                     ((each.revents & POLLERR) != 0 ? curl::kRemoveOrError : 0));
  }
}

void EventLoop::act(int socket, int events) {
  int ignored = 0;
  curl::api().multi_socket_action(multi_.get(), socket, events, &ignored);
  while (const curl::Message* done = curl::api().multi_info_read(multi_.get(), &ignored)) {
    finish(done->easy, done->result);
  }
}

void EventLoop::finish(curl::Easy* handle, curl::Code result) {
  curl::api().multi_remove_handle(multi_.get(), handle);
  Transfer transfer = std::move(transfers_.extract(handle).mapped());
  Response response = transfer.exchange->finish(result);
  transfer.exchange.reset();
  transfer.then(std::move(response));
}

void EventLoop::run_timers(Clock::time_point now, bool sweeps) {
  std::vector<Task> due;
  for (auto at = timers_.begin(); at != timers_.end() && (sweeps || at->first <= now);) {
    if (at->first > now && at->second.is_wanted()) {
      ++at;
      continue;
    }
    due.push_back(std::move(at->second.then));
    at = timers_.erase(at);
  }
  for (const Task& task : due) task();
}

void EventLoop::sweep_transfers(Clock::time_point now) {
  std::vector<curl::Easy*> ended;
  for (const auto& [handle, transfer] : transfers_) {
    if (transfer.exchange->has_stalled(now) || !transfer.is_wanted()) ended.push_back(handle);
  }
  for (curl::Easy* const handle : ended) finish(handle, curl::kTimedOut);
}

}  // namespace turboloader::http
