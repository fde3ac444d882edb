#pragma once

#include "codecs/image/image_codec.h"
#include "codecs/image/png_chunks.h"

namespace turboloader::png {

// Returns the stored samples of a region, with each byte of a pixel as a channel. A sample of under
// 8 bits gets a byte of its own, and one of 16 bits has its high byte first. All of the data is
// checked, whatever the region.
ImageView read_samples(const Header& header, const Rect& region, DecoderTools& tools);

}  // namespace turboloader::png
