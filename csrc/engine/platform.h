// All that the engine asks of the operating system beyond the C++ library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

namespace turboloader::platform {

// Uninitialised memory, aligned for SIMD. Large blocks go back to the system when freed.
std::shared_ptr<uint8_t> allocate(size_t bytes);

void name_this_thread(const char* name);

int64_t process_id();

// A process-wide mutex that fork() never copies in a locked state.
std::mutex& fork_safe_mutex();

}  // namespace turboloader::platform
