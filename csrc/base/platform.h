// This is all that the core asks of the operating system beyond POSIX and the C++ library, but for
// base/cpu.h and io/uring.h.
#pragma once

#include <sys/stat.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace turboloader::platform {

#ifdef __APPLE__
constexpr const char* kLibcurl = "libcurl.4.dylib";
#else
constexpr const char* kLibcurl = "libcurl.so.4";
#endif

// Uninitialised memory, aligned for SIMD. Large blocks go back to the system when freed.
std::shared_ptr<uint8_t> allocate(size_t bytes);

// These four are hints.
void advise_huge_pages(void* pages, size_t bytes);
void advise_reading(int descriptor, uint64_t offset, uint64_t count);
void name_thread(const char* name);
void run_on(const std::vector<int>& cpus);  // With none, the thread stays where it is.

struct FileTimes {  // Both count nanoseconds.
  int64_t modified;
  int64_t changed;
};
FileTimes times_of(const struct stat& status);

// With OMP_PROC_BIND, OpenMP binds the main thread to one place as it loads, and new threads
// inherit that. If the calling thread is so bound, this gives the CPUs of all places, which OpenMP
// chose from those that the process was given. Otherwise it is empty.
std::vector<int> openmp_cpus();

// Lets the calling thread run on all of `openmp_cpus`.
void unbind_thread();

// Starts a named thread. `await_threads` waits for it until `body` and all that it holds are gone.
std::thread start_thread(const char* name, std::function<void()> body);

// Note: throwing without memory
//
// The thread-local data of a library that was loaded at run time, as the C++ runtime is under
// Python, is allocated on first use, and glibc aborts if that fails. The first use is often to
// throw std::bad_alloc. So a thread claims that data before it does any work.
void claim_thread_data() noexcept;

// Returns whether all of our threads, including the detached ones, ended in time.
bool await_threads(std::chrono::duration<double> timeout);

int64_t process_id();

// Returns a process-wide mutex that fork() never copies in a locked state.
std::mutex& fork_safe_mutex();

}  // namespace turboloader::platform
