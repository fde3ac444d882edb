// Decodes runs of packets with the FFmpeg that the process already has, from the package av.
//
// The core is compiled against FFmpeg's headers where the build finds them, and links none of it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/array.h"
#include "codecs/pcm.h"

namespace turboloader {

class Ffmpeg {
 public:
  struct Decoder {
    std::string codec;
    std::map<std::string, std::string> options;  // These are FFmpeg's options of a codec context.
    std::string extradata;
  };
  struct Pictures {
    std::vector<int64_t> packets;  // These are the wanted ones, counted from the first.
    bool skips_others = false;     // Those that nothing refers to are then not decoded.
    int colorspace = 0;            // These two stand for what the frames say.
    int color_range = 0;
  };
  using Packets = std::vector<Bytes>;
  using Allocate = std::function<uint8_t*(const ArraySpec&)>;

  // `library` is any shared library that depends on FFmpeg. The result is null unless that has the
  // major version of the headers, since only then do they describe its structures.
  static std::unique_ptr<Ffmpeg> load(const std::string& library);

  virtual ~Ffmpeg() = default;

  // Writes the wanted pictures as T,H,W,3 in RGB. Returns false if one of them did not come, or if
  // any picture on the way is damaged.
  virtual bool decode_pictures(const Decoder& decoder, const Packets& packets,
                               const Pictures& wanted, const Allocate& allocate) const = 0;

  // The packets before `first` only prepare the decoder.
  virtual void decode_sound(const Decoder& decoder, const Packets& packets, size_t first,
                            PcmCrop& crop) const = 0;
};

}  // namespace turboloader
