#include "codecs/pcm.h"

#include <algorithm>

#include "base/error.h"

namespace turboloader {
namespace {

float from_8_bits(const uint8_t* at) { return static_cast<float>(*at - 128) * 0x1p-7F; }
float from_16_bits(const uint8_t* at) {
  return static_cast<float>(number_at<int16_t>(at)) * 0x1p-15F;
}
float from_24_bits(const uint8_t* at) {
  return static_cast<float>(number_at<int16_t>(at, 1) * 256 + *at) * 0x1p-23F;
}
float from_32_bits(const uint8_t* at) {
  return static_cast<float>(number_at<int32_t>(at)) * 0x1p-31F;
}
float from_float(const uint8_t* at) { return number_at<float>(at); }
float from_double(const uint8_t* at) { return static_cast<float>(number_at<double>(at)); }

// The compiler makes vectors of the loops whose number of channels it knows.
template <size_t kBytes, float (*kValue)(const uint8_t*)>
void convert(const uint8_t* frames, size_t count, size_t channels, float* out, size_t stride) {
  if (channels == 1) {
    for (size_t i = 0; i < count; ++i) out[i] = kValue(frames + i * kBytes);
  } else if (channels == 2) {
    for (size_t i = 0; i < count; ++i) {
      out[i] = kValue(frames + 2 * i * kBytes);
      out[stride + i] = kValue(frames + (2 * i + 1) * kBytes);
    }
  } else {
    for (size_t i = 0; i < count; ++i) {
      for (size_t c = 0; c < channels; ++c, frames += kBytes) out[c * stride + i] = kValue(frames);
    }
  }
}

}  // namespace

ConvertPcm* pcm_converter(bool are_floats, int bytes) {
  if (are_floats)
    return bytes == 4 ? convert<4, from_float> : bytes == 8 ? convert<8, from_double> : nullptr;
  switch (bytes) {
    case 1:
      return convert<1, from_8_bits>;
    case 2:
      return convert<2, from_16_bits>;
    case 3:
      return convert<3, from_24_bits>;
    case 4:
      return convert<4, from_32_bits>;
    default:
      return nullptr;
  }
}

void PcmCrop::add(size_t frames, const std::vector<Bytes>& planes, bool are_floats, int bytes) {
  ConvertPcm* const convert = pcm_converter(are_floats, bytes);
  if (convert == nullptr) throw DataError("its samples are of an unknown type");
  const size_t from = std::min(skipped, frames);
  const size_t taken = std::min(frames - from, count);
  const size_t together = planes.size() == channels ? 1 : channels;
  for (size_t n = 0; n < planes.size(); ++n) {
    if (planes.size() * together != channels || planes[n].size() < frames * together * bytes)
      throw DataError("its channels change as it is decoded");
    convert(data_of(planes[n]) + from * together * bytes, taken, together, out + n * stride,
            stride);
  }
  skipped -= from;
  count -= taken;
  out += taken;
}

}  // namespace turboloader
