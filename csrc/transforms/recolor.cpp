#include "transforms/recolor.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

namespace turboloader {
namespace {

// Calls `use(luma, first, count)` for runs of pixels that fit in the L1 cache.
template <class Use>
void with_luma(const Planes& image, const Kernels& kernels, Use use) {
  alignas(64) std::array<uint8_t, 4096> luma;
  for (size_t first = 0; first < image.pixels(); first += luma.size()) {
    const size_t count = std::min(luma.size(), image.pixels() - first);
    kernels.luma(image.rgb() + first, count, luma.data());
    use(luma.data(), first, count);
  }
}

uint8_t mean_luma(const Planes& image, const Kernels& kernels) {
  uint64_t sum = 0;
  const auto add = [&](const uint8_t* luma, size_t /*first*/, size_t count) {
    sum += kernels.summarize(luma, count).sum;
  };
  if (color_channels(image) == 1) {
    add(image.data, 0, image.pixels());
  } else {
    with_luma(image, kernels, add);
  }
  const uint64_t count = std::max<size_t>(image.pixels(), 1);
  return static_cast<uint8_t>((2 * sum + count) / (2 * count));
}

LevelTable stretching_table(const Summary& summary) {
  if (summary.most == summary.least) return kSameLevels;
  return tabulate([&](int level) { return stretch_level(level, summary.least, summary.most); });
}

// Neighbours are often alike, so they count into different tables, and need not wait on each other.
std::array<uint64_t, 256> histogram(const uint8_t* levels, size_t count) {
  std::array<std::array<size_t, 256>, 4> parts{};
  size_t i = 0;
  for (; i + 4 <= count; i += 4) {
    const auto four = load<uint32_t>(levels + i);
    for (size_t k = 0; k < 4; ++k) ++parts[k][four >> 8 * k & 255];
  }
  for (; i < count; ++i) ++parts[0][levels[i]];
  std::array<uint64_t, 256> counts{};
  for (const auto& part : parts) {
    std::transform(part.begin(), part.end(), counts.begin(), counts.begin(), std::plus<>());
  }
  return counts;
}

LevelTable equalizing_table(const uint8_t* levels, size_t count) {
  const auto counts = histogram(levels, count);
  const uint64_t brightest =
      *std::find_if(counts.rbegin(), counts.rend(), [](uint64_t each) { return each > 0; });
  const uint64_t step = (count - brightest) / 255;
  if (step == 0) return kSameLevels;
  std::array<uint64_t, 256> darker{};
  std::exclusive_scan(counts.begin(), counts.end(), darker.begin(), step / 2);
  return tabulate([&](int level) { return std::min<uint64_t>(darker[level] / step, 255); });
}

void apply_table(const LevelTable& table, size_t count, uint8_t* levels, const Kernels& kernels) {
  if (table == kSameLevels) return;
  const uint8_t mask = std::accumulate(table.begin(), table.end(), 0, std::bit_or());
  int kept = -1;
  while (kept < 255 && table[kept + 1] == ((kept + 1) & mask)) ++kept;
  LevelTable folded = kSameLevels;
  kernels.fold(kept, mask, folded.size(), folded.data());
  if (folded == table) {
    kernels.fold(kept, mask, count, levels);
  } else {
    kernels.look_up(table.data(), count, levels);
  }
}

}  // namespace

LevelTable enhancing_table(uint8_t base, float factor) {
  LevelTable bases;
  bases.fill(base);
  LevelTable table = kSameLevels;
  scalar::enhance(bases.data(), factor, table.size(), table.data());
  return table;
}

void retone(const effects::Retone& effect, const Planes& image, const Kernels& kernels) {
  LevelTable fitted = effect.fit == Fit::kContrast
                          ? enhancing_table(mean_luma(image, kernels), effect.contrast)
                          : kSameLevels;
  for (int c = 0; c < color_channels(image); ++c) {
    uint8_t* plane = image.plane(c);
    if (effect.fit == Fit::kStretch) {
      fitted = stretching_table(kernels.summarize(plane, image.pixels()));
    } else if (effect.fit == Fit::kEqualize) {
      fitted = equalizing_table(plane, image.pixels());
    }
    LevelTable both = fitted;
    kernels.look_up(effect.table.data(), both.size(), both.data());
    apply_table(both, image.pixels(), plane, kernels);
  }
}

void saturate(const effects::Saturate& effect, const Planes& image, const Kernels& kernels) {
  with_luma(image, kernels, [&](const uint8_t* luma, size_t first, size_t count) {
    for (int c = 0; c < 3; ++c) kernels.enhance(luma, effect.factor, count, image.plane(c) + first);
  });
}

void permute(const effects::PermuteColors& effect, const Planes& image) {
  std::array<uint8_t, 3> held{0, 1, 2};
  for (int c = 0; c < 2; ++c) {
    const auto other =
        static_cast<int>(std::find(held.begin(), held.end(), effect.order[c]) - held.begin());
    if (other == c) continue;
    std::swap_ranges(image.plane(c), image.plane(c + 1), image.plane(other));
    std::swap(held[c], held.at(other));
  }
}

// The outermost pixels stay as they are. Within a plane they are smoothed along with the rest, as
// if the rows were one long line, and then put right.
void sharpen(const effects::Sharpen& effect, const Planes& image, Scratch& scratch,
             const Kernels& kernels) {
  const size_t width = image.size.width;
  if (width < 3 || image.size.height < 3) return;
  const size_t count = image.pixels() - 2 * (width + 1);
  uint8_t* smoothed = scratch.reserve(count);
  for (int c = 0; c < color_channels(image); ++c) {
    uint8_t* inner = image.plane(c) + width + 1;
    kernels.smooth(inner, image.size.width, count, smoothed);
    for (size_t edge = width - 2; edge < count; edge += width) {
      std::memcpy(smoothed + edge, inner + edge, 2);
    }
    kernels.enhance(smoothed, effect.factor, count, inner);
  }
}

void gray(const Planes& image, const Planes& out, const Kernels& kernels) {
  const size_t count = image.pixels();
  if (color_channels(image) == 3) {
    kernels.luma(image.rgb(), count, out.data);
  } else {
    std::memcpy(out.data, image.data, count);
  }
  for (int c = 1; c < out.channels; ++c) {
    const bool is_alpha = c == color_channels(out);
    std::memcpy(out.plane(c), is_alpha ? image.plane(image.channels - 1) : out.data, count);
  }
}

}  // namespace turboloader
