// The thread on which a process makes all its requests, with one pool of connections.
//
// The thread runs only while there is work, and never takes Python's lock. A forked child makes a
// loop of its own, and leaves its parent's connections alone.
#pragma once

#include <poll.h>

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "http/exchange.h"
#include "io/file.h"

namespace turboloader::http {

class EventLoop : public std::enable_shared_from_this<EventLoop> {
 public:
  using Task = std::function<void()>;
  using IsWanted = std::function<bool()>;

  // Throws std::runtime_error if the system has no libcurl.
  static std::shared_ptr<EventLoop> of_this_process();

  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop();

  // Any thread may call this. The task must not throw.
  void post(Task task);

  // Only tasks may call these two. Both end early, and still call back, once they are not wanted.
  void wait(Seconds delay, IsWanted is_wanted, Task then);
  void send(std::unique_ptr<Exchange> exchange, IsWanted is_wanted,
            std::function<void(Response)> then);

 private:
  struct Timer {
    IsWanted is_wanted;
    Task then;
  };
  struct Transfer {
    std::function<void(Response)> then;  // It owns the session, so it must outlive the exchange.
    IsWanted is_wanted;
    std::unique_ptr<Exchange> exchange;
  };

  EventLoop();
  static int on_socket(curl::Easy*, int socket, int events, void* loop, void*) noexcept;
  static int on_timeout(curl::Multi*, long milliseconds, void* loop) noexcept;

  void run();
  bool run_tasks(bool may_stop);
  void poll_sockets(Clock::time_point until);
  void act(int socket, int events);
  void finish(curl::Easy* handle, curl::Code result);
  void run_timers(Clock::time_point now, bool sweeps);
  void sweep_transfers(Clock::time_point now);

  Descriptor wake_reader_{-1};
  Descriptor wake_writer_{-1};
  std::mutex mutex_;  // Guards the next two. The rest belongs to the thread.
  std::vector<Task> posted_;
  bool is_running_ = false;

  std::vector<pollfd> sockets_;
  Clock::time_point polled_;
  std::optional<Clock::time_point> curl_deadline_;
  std::multimap<Clock::time_point, Timer> timers_;
  std::map<curl::Easy*, Transfer> transfers_;
  std::unique_ptr<curl::Multi, int (*)(curl::Multi*)> multi_;  // Closing it calls back.
};

}  // namespace turboloader::http
