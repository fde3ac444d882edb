// All that the engine asks of the operating system beyond the C++ library.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

namespace turboloader::platform {

// Uninitialised memory, aligned for SIMD. Large blocks go back to the system when freed.
std::shared_ptr<uint8_t> allocate(size_t bytes);

// A named thread, which `await_threads` knows of until `body` and all that it holds are gone.
std::thread start_thread(const char* name, std::function<void()> body);

// Whether all such threads ended in time, those that were detached too.
bool await_threads(std::chrono::duration<double> patience);

int64_t process_id();

// A process-wide mutex that fork() never copies in a locked state.
std::mutex& fork_safe_mutex();

}  // namespace turboloader::platform
