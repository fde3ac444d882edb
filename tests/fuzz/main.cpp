#include "fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t count) {
  using namespace turboloader;
  accepts([&] { fuzz(as_bytes(data, count)); });
  return 0;
}
