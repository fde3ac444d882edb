#pragma once

#include "codecs/jpeg_coded.h"
#include "gpu/packet.h"

namespace turboloader::gpu {

// Begins a packet with the parts of the scan that `region` needs, and with the operations that make
// the image `pixels` of them.
void pack_jpeg(const jpeg::CodedImage& image, const Rect& region, const View& pixels,
               Packet& packet);

}  // namespace turboloader::gpu
