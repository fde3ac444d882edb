#include <cstdlib>
#include <stdexcept>
#include <string>

#include "base/cpu.h"
#include "kernels/kernels.h"

namespace turboloader {
namespace {

Kernels choose_kernels() {
  const std::vector<Kernels> supported = supported_kernels();
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the bindings ask at import, under the GIL.
  const char* variable = std::getenv("TURBOLOADER_SIMD");
  const std::string wanted = variable != nullptr ? variable : "";
  if (wanted.empty()) return supported.back();
  std::string names;
  for (const Kernels& kernels : supported) {
    if (wanted == kernels.name) return kernels;
    names += (names.empty() ? "" : ", ") + std::string(kernels.name);
  }
  throw std::invalid_argument("TURBOLOADER_SIMD is '" + wanted + "', but this CPU runs " + names +
                              "; name one of those, or unset it");
}

}  // namespace

std::vector<Kernels> supported_kernels() {
  std::vector<Kernels> all{
      {"scalar", scalar::to_strip, scalar::from_strip, scalar::blend, scalar::normalize}};
#ifdef TURBOLOADER_AVX2
  if (__builtin_cpu_supports("avx2")) {  // Every CPU with AVX2 has F16C too.
    all.push_back({"avx2", avx2::to_strip, avx2::from_strip, avx2::blend, avx2::normalize});
  }
#endif
#ifdef TURBOLOADER_NEON
  if (cpu::has_neon()) {
    all.push_back({"neon", neon::to_strip, neon::from_strip, neon::blend, neon::normalize});
  }
#endif
  return all;
}

const Kernels& active_kernels() {
  static const Kernels kernels = choose_kernels();
  return kernels;
}

}  // namespace turboloader
