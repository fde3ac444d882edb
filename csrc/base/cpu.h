// Says what this CPU supports, which on ARM only the operating system can tell. This is the part of
// the platform layer (base/platform.h) that the kernels need.
#pragma once

#ifdef __linux__
#include <sys/auxv.h>
#endif

namespace turboloader::cpu {

inline bool has_neon() {
#if defined(__arm__) && defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_ARM_NEON) != 0;
#elif defined(__aarch64__)
  return true;
#else
  return false;
#endif
}

inline bool has_arm_crc() {
#if defined(__aarch64__) && defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0;
#elif defined(__ARM_FEATURE_CRC32)
  return true;
#else
  return false;
#endif
}

#ifdef __x86_64__
template <class Work>
[[gnu::target("bmi,bmi2,lzcnt,movbe,popcnt"), gnu::flatten]] auto with_bmi(Work work) {
  return work();
}
#endif

// Runs code that reads a stream of bits. On x86 it is compiled a second time, for CPUs that can
// count and shift bits in one instruction each.
template <class Work>
auto with_bit_instructions(Work work) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("bmi2")) return with_bmi(work);
#endif
  return work();
}

}  // namespace turboloader::cpu
