#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "base/bytes.h"

namespace turboloader {

template <class T>
T number_at(const void* bytes, size_t offset = 0) {
  T value;
  std::memcpy(&value, static_cast<const uint8_t*>(bytes) + offset, sizeof value);
  return value;
}

// Turns `count` frames of interleaved samples into a row of floats for each channel.
using ConvertPcm = void(const uint8_t* frames, size_t count, size_t channels, float* out,
                        size_t stride);

// Returns null if there are no such samples. Those of one byte are unsigned.
ConvertPcm* pcm_converter(bool are_floats, int bytes);

// A PcmCrop takes consecutive blocks of decoded frames, and writes some of them as rows of floats.
struct PcmCrop {
  size_t channels;
  size_t skipped;  // So many frames are yet to be passed over,
  size_t count;    // and then so many to be written.
  float* out;
  size_t stride;

  // A block has one plane for all channels, or one for each.
  void add(size_t frames, const std::vector<Bytes>& planes, bool are_floats, int bytes);
};

}  // namespace turboloader
