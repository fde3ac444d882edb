#include "codecs/wav.h"

#include <algorithm>
#include <optional>
#include <string>

#include "codecs/pcm.h"

namespace turboloader {
namespace {

constexpr uint16_t kIntegers = 1;
constexpr uint16_t kFloats = 3;
constexpr uint16_t kExtensible = 0xfffe;
constexpr uint32_t kUnknownLength = 0xffffffff;  // A program that wrote to a pipe leaves this.
constexpr int kMostChunks = 1000;

struct Encoding {
  uint32_t rate;
  uint16_t channels;
  uint16_t frame_bytes;
  ConvertPcm* convert;  // It is null if the samples are compressed.
};

Encoding parse_encoding(Bytes chunk) {
  if (chunk.size() < 16) throw DataError("the WAV file's format chunk is too short");
  auto tag = number_at<uint16_t>(chunk.data());
  if (tag == kExtensible && chunk.size() >= 26) tag = number_at<uint16_t>(chunk.data(), 24);
  const auto channels = number_at<uint16_t>(chunk.data(), 2);
  const auto rate = number_at<uint32_t>(chunk.data(), 4);
  const auto frame_bytes = number_at<uint16_t>(chunk.data(), 12);
  const int bytes = (number_at<uint16_t>(chunk.data(), 14) + 7) / 8;
  if (channels == 0 || rate == 0) throw DataError("the WAV file has no channels or no rate");
  const bool is_plain = (tag == kIntegers || tag == kFloats) && frame_bytes == channels * bytes;
  return {rate, channels, frame_bytes, is_plain ? pcm_converter(tag == kFloats, bytes) : nullptr};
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
