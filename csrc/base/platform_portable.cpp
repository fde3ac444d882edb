// The functions of platform_linux.cpp for other systems. All are hints, which may do nothing.
#include <fcntl.h>
#include <pthread.h>

#include <algorithm>
#include <climits>

#include "base/platform.h"

namespace turboloader::platform {

void advise_huge_pages(void* /*pages*/, size_t /*bytes*/) {}

#ifdef __APPLE__

void advise_reading(int descriptor, uint64_t offset, uint64_t count) {
  radvisory range{static_cast<off_t>(offset), static_cast<int>(std::min<uint64_t>(count, INT_MAX))};
  ::fcntl(descriptor, F_RDADVISE, &range);
}

void name_thread(const char* name) { pthread_setname_np(name); }

#else

void advise_reading(int /*descriptor*/, uint64_t /*offset*/, uint64_t /*count*/) {}

void name_thread(const char* /*name*/) {}

#endif

void run_on(const std::vector<int>& /*cpus*/) {}

std::vector<int> openmp_cpus() { return {}; }

}  // namespace turboloader::platform
