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

#define SCALAR(Type, name) scalar::name,
#define SIMD(Type, name) simd::name,
#define WIDEN(Type, name) wide.name = avx512::name;

std::vector<Kernels> supported_kernels() {
  std::vector<Kernels> all{{"scalar", TURBOLOADER_KERNELS(SCALAR)}};
#ifdef TURBOLOADER_AVX2
  if (__builtin_cpu_supports("avx2")) {  // Every CPU with AVX2 has F16C too.
    all.push_back({"avx2", TURBOLOADER_KERNELS(SIMD)});
  }
#endif
#ifdef TURBOLOADER_AVX512
  // VBMI2 came with Ice Lake and Zen 4. Earlier CPUs lower their clock for such wide vectors.
  if (__builtin_cpu_supports("avx512vbmi2")) {
    Kernels& wide = all.emplace_back(Kernels{"avx512", TURBOLOADER_KERNELS(SIMD)});
    TURBOLOADER_AVX512_KERNELS(WIDEN)
  }
#endif
#ifdef TURBOLOADER_NEON
  if (cpu::has_neon()) {
    all.push_back({"neon", TURBOLOADER_KERNELS(SIMD)});
  }
#endif
  return all;
}

const Kernels& active_kernels() {
  static const Kernels kernels = choose_kernels();
  return kernels;
}

}  // namespace turboloader
