#pragma once

#include "codecs/image/jpeg_coded.h"
#include "gpu/sample_commands.h"

namespace turboloader::gpu {

// Begins a packet with the parts of the scan that `region` needs, and with the operations that make
// the image `pixels` of them.
void pack_jpeg(const jpeg::CodedImage& image, const Rect& region, const View& pixels,
               SampleCommands& commands);

}  // namespace turboloader::gpu
