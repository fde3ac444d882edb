// Carries out what spoils an image on purpose: noise, and erasing.
#pragma once

#include "kernels/kernels.h"
#include "transforms/canvas.h"
#include "transforms/plan.h"

namespace turboloader {

void add_noise(const effects::AddNoise& effect, const Planes& image, const Kernels& kernels);

// Erases a box in packed pixels of any type. The noise is the same in either layout.
void erase(const Erasure& erasure, const ImageInfo& image, Layout layout, uint8_t* pixels,
           const Kernels& kernels);

}  // namespace turboloader
