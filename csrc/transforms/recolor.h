// Carries out the effects that change colour.
#pragma once

#include "kernels/kernels.h"
#include "transforms/canvas.h"
#include "transforms/effects.h"

namespace turboloader {

// These four work in place.
void retone(const effects::Retone& effect, const Planes& image, const Kernels& kernels);
void saturate(const effects::Saturate& effect, const Planes& image, const Kernels& kernels);
void permute(const effects::PermuteColors& effect, const Planes& image);
void sharpen(const effects::Sharpen& effect, const Planes& image, Scratch& scratch,
             const Kernels& kernels);

void gray(const Planes& image, const Planes& out, const Kernels& kernels);

}  // namespace turboloader
