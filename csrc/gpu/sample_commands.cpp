#include "gpu/sample_commands.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace turboloader::gpu {

void SampleCommands::clear(ArraySpec result) {
  result_ = std::move(result);
  operations_.clear();
  steps_.clear();
  image_bytes_.clear();
  source_.clear();
  source_bytes_ = 0;
}

void SampleCommands::add_source(Bytes run) {
  source_bytes_ += run.size();
  if (!source_.empty() && source_.back().end() == run.begin()) {
    source_.back() = {source_.back().data(), source_.back().size() + run.size()};
  } else {
    source_.push_back(run);
  }
}

int32_t SampleCommands::append(const void* data, size_t bytes) {
  const size_t offset = operations_.size();
  operations_.resize(
      checked_size("plan for the GPU", offset + round_up(bytes, kAlignment), INT32_MAX / 2));
  if (data != nullptr) copy_bytes(data, bytes, operations_.data() + offset);
  return static_cast<int32_t>(offset);
}

void SampleCommands::add_step(const Kernel& kernel, uint32_t operation, size_t items,
                              size_t made_bytes) {
  const uint32_t in = latest_image();
  if (made_bytes > 0) image_bytes_.push_back(made_bytes);
  const auto blocks = static_cast<uint32_t>(divide_up<size_t>(items, kernel.items));
  steps_.push_back({&kernel, operation, blocks, in, latest_image()});
}

void SampleCommands::write(uint8_t* to) const {
  uint8_t* const end = to + bytes();
  to = std::copy(operations_.begin(), operations_.end(), to);
  for (const Bytes run : source_) to = std::copy_n(data_of(run), run.size(), to);
  std::fill(to, end, 0);
}

std::array<size_t, 2> SampleCommands::scratch_bytes() const {
  std::array<size_t, 2> most{};
  for (size_t image = 1; image < latest_image(); ++image) {
    most[image % 2] = std::max(most[image % 2], round_up(image_bytes_[image - 1], kAlignment));
  }
  return most;
}

}  // namespace turboloader::gpu
