#include "codecs/wav.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>

namespace turboloader {
namespace {

constexpr uint16_t kIntegers = 1;
constexpr uint16_t kFloats = 3;
constexpr uint16_t kExtensible = 0xfffe;
constexpr uint32_t kUnknownLength = 0xffffffff;  // A program that wrote to a pipe leaves this.
constexpr int kMostChunks = 1000;

template <class T>
T number_at(const void* bytes, size_t offset = 0) {
  T value;
  std::memcpy(&value, static_cast<const uint8_t*>(bytes) + offset, sizeof value);
  return value;
}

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

using Convert = void(const uint8_t* frames, size_t count, size_t channels, float* out,
                     size_t stride);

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

struct Encoding {
  uint32_t rate;
  uint16_t channels;
  uint16_t frame_bytes;
  Convert* convert;  // It is null if the samples are compressed.
};

Convert* converter(uint16_t tag, int bytes) {
  if (tag == kIntegers && bytes == 1) return convert<1, from_8_bits>;
  if (tag == kIntegers && bytes == 2) return convert<2, from_16_bits>;
  if (tag == kIntegers && bytes == 3) return convert<3, from_24_bits>;
  if (tag == kIntegers && bytes == 4) return convert<4, from_32_bits>;
  if (tag == kFloats && bytes == 4) return convert<4, from_float>;
  if (tag == kFloats && bytes == 8) return convert<8, from_double>;
  return nullptr;
}

Encoding parse_encoding(Bytes chunk) {
  if (chunk.size() < 16) throw DataError("the WAV file's format chunk is too short");
  auto tag = number_at<uint16_t>(chunk.data());
  if (tag == kExtensible && chunk.size() >= 26) tag = number_at<uint16_t>(chunk.data(), 24);
  const auto channels = number_at<uint16_t>(chunk.data(), 2);
  const auto rate = number_at<uint32_t>(chunk.data(), 4);
  const auto frame_bytes = number_at<uint16_t>(chunk.data(), 12);
  const int bytes = (number_at<uint16_t>(chunk.data(), 14) + 7) / 8;
  if (channels == 0 || rate == 0) throw DataError("the WAV file has no channels or no rate");
  const bool is_plain = frame_bytes == channels * bytes;
  return {rate, channels, frame_bytes, is_plain ? converter(tag, bytes) : nullptr};
}

class Wav : public Sound {
 public:
  Wav(ByteSource& file, const Encoding& encoding, uint64_t start, uint64_t length)
      : Sound({encoding.rate, encoding.channels, length / encoding.frame_bytes}),
        file_(file),
        encoding_(encoding),
        start_(start) {}

  void read(uint64_t first, size_t count, float* out, size_t stride) override {
    const size_t size = encoding_.frame_bytes;
    const Bytes frames = file_.fetch_all(start_ + first * size, count * size);
    encoding_.convert(data_of(frames), count, info.channels, out, stride);
  }

 private:
  ByteSource& file_;
  Encoding encoding_;
  uint64_t start_;
};

}  // namespace

std::unique_ptr<Sound> open_wav(ByteSource& file, uint64_t size) {
  const Bytes front = file.fetch(0, 12);
  if (front.size() < 12 || front.substr(0, 4) != "RIFF" || front.substr(8) != "WAVE")
    return nullptr;
  std::optional<Encoding> encoding;
  uint64_t at = front.size();
  for (int chunk = 0; chunk < kMostChunks; ++chunk) {
    const Bytes header = file.fetch_all(at, 8);
    const auto length = number_at<uint32_t>(header.data(), 4);
    at += header.size();
    if (header.substr(0, 4) == "fmt ") {
      encoding = parse_encoding(file.fetch_all(at, std::min<uint32_t>(length, 40)));
      if (encoding->convert == nullptr) return nullptr;
    } else if (header.substr(0, 4) == "data") {
      if (!encoding) break;
      if (length != kUnknownLength && length > size - at) {
        throw DataError("the file is truncated: it has " + std::to_string(size - at) + " of " +
                        std::to_string(length) + " bytes of sound");
      }
      return std::make_unique<Wav>(file, *encoding, at,
                                   length == kUnknownLength ? size - at : length);
    }
    at += uint64_t{length} + length % 2;
  }
  throw DataError("the WAV file has no format chunk with a data chunk after it");
}

}  // namespace turboloader
