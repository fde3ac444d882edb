// The GPU's kernels, run on the CPU. Memory has exactly the size that was asked for, so that ASan
// sees any overrun. The Python tests cover every step; these reach JPEGs that Pillow cannot write.
#include <doctest.h>

#include "base/platform.h"
#include "fields/views.h"
#include "gpu/batch_commands.h"
#include "jpegs.h"
// NOLINTBEGIN(bugprone-suspicious-include)
// clang-format off
#include "cuda_on_cpu.h"
#include "gpu/kernels/color.cu"
#include "gpu/kernels/convert.cu"
#include "gpu/kernels/convert_levels.cu"
#include "gpu/kernels/filter.cu"
#include "gpu/kernels/jpeg_blocks.cu"
#include "gpu/kernels/jpeg_pixels.cu"
#include "gpu/kernels/noise.cu"
#include "gpu/kernels/warp.cu"
// clang-format on
// NOLINTEND(bugprone-suspicious-include)

namespace turboloader {
namespace {

::Kernel* function_of(const gpu::Kernel* kernel) {
#define TURBOLOADER_FIND(Op, name, file, threads, items) \
  if (kernel == &gpu::kKernelOf<gpu::Op>) return gpu::name;
  TURBOLOADER_GPU_KERNELS(TURBOLOADER_FIND)
  return nullptr;
}

Pixels run(const gpu::SampleCommands& commands) {
  gpu::StagingBuffers staging_buffers{platform::allocate};
  gpu::BatchCommands batch_commands(1, staging_buffers);
  batch_commands.add(0, commands);
  const gpu::BatchUploads packed = batch_commands.finish({0});
  Pixels batch(packed.spec.bytes());
  for (const gpu::Upload& upload : packed.uploads) {
    Pixels staging(upload.staging.get(), upload.staging.get() + upload.bytes);
    Pixels scratch(upload.scratch_bytes);
    for (const auto& [kernel, blocks, list] : upload.launches) {
      launch(function_of(kernel), blocks, staging.data(), scratch.data(), batch.data(), list);
    }
  }
  return batch;
}

// Nothing if the file is left to the CPU.
std::optional<Pixels> decode_on_gpu(Bytes file, Size size, const Rect& region) {
  DecoderTools tools;
  std::optional<jpeg::CodedImage> coded;
  try {
    coded = jpeg::CodedImage::read(file, tools);
  } catch (const DataError&) {
    return std::nullopt;
  }
  if (!coded || !(coded->size == size)) return std::nullopt;
  Planner planner({size, 3}, MaskHandling::kNone);
  planner.crop(region);
  Runner runner;
  runner.prepare(std::move(planner).finish(DType::kFloat32, Layout::kInterleaved, UINT32_MAX));
  return run(gpu::Packer().pack(runner, *coded, region));
}

}  // namespace

TEST_CASE("the GPU's crop of a JPEG is libjpeg's, for any sampling and down to one column") {
  Dice dice(1);
  int taken = 0;
  int narrow = 0;
  for (int round = 0; round < 800; ++round) {
    const Size size = round % 3 == 0 ? Size{dice.between(1, 9), dice.between(200, 500)}
                                     : Size{dice.between(1, 300), dice.between(1, 120)};
    Pixels file = any_jpeg(dice, size);
    file.resize(file.size() * 4);  // An index may take a share of that, and so even these get one.
    const Pixels whole = reference(bytes_of(file), size);
    for (const Rect& region :
         {dice.rect_in(size), Rect::covering(size), Rect{size.width - 1, size.height - 1, 1, 1}}) {
      const auto found = decode_on_gpu(bytes_of(file), size, region);
      if (!found) continue;
      INFO("round ", round);
      REQUIRE((*found == crop(whole, size, region)));
      ++taken;
      narrow += size.width <= 4 ? 1 : 0;
    }
  }
  CHECK(taken > 700);
  CHECK(narrow > 30);
}

TEST_CASE("the GPU gets a damaged JPEG only if libjpeg decodes it") {
  Dice dice(2);
  int taken = 0;
  for (int round = 0; round < 1500; ++round) {
    const Size size{dice.between(100, 160), dice.between(60, 120)};
    const Pixels file = damaged(any_jpeg(dice, size), dice);
    const Rect region = dice.rect_in(size);
    const auto found = decode_on_gpu(bytes_of(file), size, region);
    if (!found) continue;
    ++taken;
    INFO("round ", round);
    const auto expected = decode(bytes_of(file), size, {region});
    REQUIRE(expected.has_value());
#ifdef __x86_64__  // See kernels/idct.h.
    REQUIRE((found == expected));
#endif
  }
  CHECK(taken > 100);
}

}  // namespace turboloader
