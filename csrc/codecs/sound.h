#pragma once

#include <cstddef>
#include <cstdint>

namespace turboloader {

// A Sound is one open recording. A frame has a sample of each channel.
class Sound {
 public:
  struct Info {
    uint32_t rate = 0;
    uint32_t channels = 0;
    uint64_t frames = 0;
  };

  explicit Sound(Info info) : info(info) {}
  virtual ~Sound() = default;

  // Writes `count` samples of each channel, with full scale at 1. Channels lie `stride` apart.
  virtual void read(uint64_t first, size_t count, float* out, size_t stride) = 0;

  const Info info;
};

}  // namespace turboloader
