#pragma once

#include <array>
#include <optional>
#include <vector>

#include "codecs/image/jpeg_index.h"

namespace turboloader {
struct DecoderTools;
}

namespace turboloader::jpeg {

// A CodedImage is a JPEG that another processor can decode from any of its entry points. Its whole
// scan has been found well-formed, now or when the index was built, so that decoding cannot fail.
struct CodedImage {
  struct CodeTable {
    std::array<uint8_t, 17> counts;  // These count the codes of each length.
    std::array<uint8_t, 256> symbols;
  };

  struct Component {
    Size blocks;  // This counts the blocks in an MCU.
    int dc_table;
    int ac_table;
    std::array<uint16_t, 64> quantization;
  };

  // Returns nothing for a file that is very small, progressive, CMYK or in any way irregular.
  static std::optional<CodedImage> read(Bytes bytes, DecoderTools& tools);

  Size size;
  Size mcu_size;
  Size mcus;
  int restart_interval;
  bool is_ycc;  // Otherwise it is grey, or RGB.
  std::vector<Component> components;
  std::vector<CodeTable> tables;
  Bytes scan;  // The stuffing and markers are removed. It lives in the tools.
  EntryIndex index;
};

}  // namespace turboloader::jpeg
