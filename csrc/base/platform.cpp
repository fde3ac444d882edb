#include "base/platform.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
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

// Null unless the process has loaded an OpenMP runtime, as torch does.
template <class Function>
Function* openmp(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

void run_on([[maybe_unused]] const std::vector<int>& cpus) {
#ifdef __linux__
  if (cpus.empty()) return;
  cpu_set_t set{};
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  sched_setaffinity(0, sizeof(set), &set);
#endif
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
#ifdef MADV_HUGEPAGE
  madvise(pages, bytes, MADV_HUGEPAGE);  // Fewer faults on first use, and fewer TLB misses.
#endif
  return {static_cast<uint8_t*>(pages), [bytes](uint8_t* data) { munmap(data, bytes); }};
}

std::vector<int> openmp_cpus() {
#ifdef __linux__
  auto* const get_proc_bind = openmp<int()>("omp_get_proc_bind");
  auto* const count_places = openmp<int()>("omp_get_num_places");
  auto* const count_cpus = openmp<int(int)>("omp_get_place_num_procs");
  auto* const get_cpus = openmp<void(int, int*)>("omp_get_place_proc_ids");
  if (!(get_proc_bind && count_places && count_cpus && get_cpus) || get_proc_bind() == 0) return {};
  cpu_set_t own{};
  if (sched_getaffinity(0, sizeof(own), &own) != 0) return {};
  const auto is_own = [&](int cpu) { return CPU_ISSET(cpu, &own); };
  std::vector<int> all;
  for (int place = 0; place < count_places(); ++place) {
    std::vector<int> cpus(count_cpus(place));
    get_cpus(place, cpus.data());
    // Any affinity other than the first place is the program's own choice, and stands.
    const bool is_bound_here =
        count_cpus(place) == CPU_COUNT(&own) && std::all_of(cpus.begin(), cpus.end(), is_own);
    if (place == 0 && !is_bound_here) return {};
    all.insert(all.end(), cpus.begin(), cpus.end());
  }
  return all;
#else
  return {};
#endif
}

void unbind_thread() { run_on(openmp_cpus()); }

std::thread start_thread([[maybe_unused]] const char* name, std::function<void()> body) {
  ++live_threads;
  try {
    return std::thread([=, cpus = openmp_cpus(), body = std::move(body)]() mutable {
      run_on(cpus);
#ifdef __linux__
      pthread_setname_np(pthread_self(), name);
#endif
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

int64_t process_id() { return getpid(); }

std::mutex& fork_safe_mutex() { return fork_mutex; }

}  // namespace turboloader::platform
