// Does one job some times over, for benchmarks/instructions to count: JOB TIMES.
#include <string>
#include <vector>

#include "transforms/pipeline.h"
#include "transforms/runner.h"

int main(int count, char** arguments) {
  using namespace turboloader;
  if (count != 3) return 2;
  const std::string job = arguments[1];
  Pipeline pipeline;
  ImageInfo input{{224, 224}, 3};
  if (job != "normalise") {
    input = {{280, 295}, 3};
    const auto filter = job == "bicubic" ? Interpolation::kBicubic : Interpolation::kBilinear;
    pipeline.steps.emplace_back(steps::Resize{{224, 224}, filter});
  }
  if (job == "normalise" || job == "both") {
    pipeline.steps.emplace_back(
        steps::Normalize{{{{0.485, 0.456, 0.406}}, {{0.229, 0.224, 0.225}}}});
  }

  const std::vector<uint8_t> pixels(input.bytes(), 100);
  std::vector<uint8_t> out(size_t{224} * 224 * 3 * sizeof(float));
  Runner runner;
  for (int left = std::stoi(arguments[2]); left > 0; --left) {
    const Rect region = runner.prepare(pipeline.plan(input, {}, 1 << 30));
    runner.run(ImageView::packed(input, pixels.data()).crop(region), out.data());
  }
}
