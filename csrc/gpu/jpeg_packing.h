#pragma once

#include "codecs/image/jpeg_coded.h"
#include "gpu/sample_commands.h"

namespace turboloader::gpu {

// Begins a sample's commands with the parts of the scan that `region` needs, and with the
// operations that decode them into the image `pixels`.
void pack_jpeg(const jpeg::CodedImage& image, const Rect& region, const View& pixels,
               SampleCommands& commands);

}  // namespace turboloader::gpu
