// Only the operating system can tell what an ARM CPU supports. This is the part of the platform
// layer (base/platform.h) that the kernels need.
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

}  // namespace turboloader::cpu
