#include "base/platform.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <exception>
#include <new>
#include <system_error>
#include <utility>

namespace turboloader::platform {
namespace {

std::mutex fork_mutex;
std::atomic<int> live_threads{0};

// Registered at load time: a first use on a worker could itself be cut short by a fork.
[[gnu::constructor]] void register_fork_handlers() {
  const auto in_child = [] {
    fork_mutex.unlock();
    live_threads = 0;
  };
  pthread_atfork([] { fork_mutex.lock(); }, [] { fork_mutex.unlock(); }, in_child);
}

}  // namespace

std::shared_ptr<uint8_t> allocate(size_t bytes) {
  constexpr size_t kLarge = size_t{4} << 20;
  if (bytes < kLarge) {
    static constexpr std::align_val_t kAlignment{64};
    return {static_cast<uint8_t*>(::operator new(bytes, kAlignment)),
            [](uint8_t* data) { ::operator delete(data, kAlignment); }};
  }
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  advise_huge_pages(pages, bytes);  // Fewer faults on first use, and fewer TLB misses.
  return {static_cast<uint8_t*>(pages), [bytes](uint8_t* data) { munmap(data, bytes); }};
}

void unbind_thread() { run_on(openmp_cpus()); }

std::thread start_thread(const char* name, std::function<void()> body) {
  ++live_threads;
  try {
    return std::thread([=, cpus = openmp_cpus(), body = std::move(body)]() mutable {
      run_on(cpus);
      name_thread(name);
      std::exchange(body, nullptr)();
      --live_threads;
    });
  } catch (const std::system_error& error) {
    --live_threads;
    throw std::system_error(error.code(), "cannot start a thread");
  } catch (...) {
    --live_threads;
    throw;
  }
}

void claim_thread_data() noexcept {
  [[maybe_unused]] thread_local volatile int ours = 0;
  ours = std::uncaught_exceptions();  // This call reads the C++ runtime's data.
}

bool await_threads(std::chrono::duration<double> timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (live_threads > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return live_threads == 0;
}

FileTimes times_of(const struct stat& status) {
  const auto count = [](const timespec& time) {
    return time.tv_sec * int64_t{1'000'000'000} + time.tv_nsec;
  };
#ifdef __APPLE__
  return {count(status.st_mtimespec), count(status.st_ctimespec)};
#else
  return {count(status.st_mtim), count(status.st_ctim)};
#endif
}

int64_t process_id() { return getpid(); }

std::mutex& fork_safe_mutex() { return fork_mutex; }

}  // namespace turboloader::platform
