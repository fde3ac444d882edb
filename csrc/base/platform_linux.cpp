// What Linux offers beyond POSIX. platform_portable.cpp has the same functions for other systems.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>

#include "base/platform.h"

namespace turboloader::platform {
namespace {

// Null unless the process has loaded an OpenMP runtime, as torch does.
template <class Function>
Function* openmp(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

}  // namespace

void advise_huge_pages(void* pages, size_t bytes) { madvise(pages, bytes, MADV_HUGEPAGE); }

void advise_reading(int descriptor, uint64_t offset, uint64_t count) {
  ::posix_fadvise(descriptor, static_cast<off_t>(offset), static_cast<off_t>(count),
                  POSIX_FADV_WILLNEED);
}

void name_thread(const char* name) { pthread_setname_np(pthread_self(), name); }

void run_on(const std::vector<int>& cpus) {
  if (cpus.empty()) return;
  cpu_set_t set{};
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  sched_setaffinity(0, sizeof(set), &set);
}

std::vector<int> openmp_cpus() {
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
}

}  // namespace turboloader::platform
