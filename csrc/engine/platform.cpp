#include "engine/platform.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <new>

namespace turboloader::platform {
namespace {

std::mutex fork_mutex;

// Registered at load time: a first use on a worker could itself be cut short by a fork.
[[gnu::constructor]] void register_fork_handlers() {
  const auto unlock = [] { fork_mutex.unlock(); };
  pthread_atfork([] { fork_mutex.lock(); }, unlock, unlock);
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

void name_this_thread([[maybe_unused]] const char* name) {
#ifdef __linux__
  pthread_setname_np(pthread_self(), name);
#endif
}

int64_t process_id() { return getpid(); }

std::mutex& fork_safe_mutex() { return fork_mutex; }

}  // namespace turboloader::platform
