#include "fields/audio_field.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "codecs/wav.h"

namespace turboloader {

const sound::Resampler& AudioField::resampler(uint32_t from, uint32_t to) const {
  const std::scoped_lock lock(mutex_);
  return resamplers_.try_emplace(from, from, to).first->second;
}

uint64_t AudioField::first_sample(uint64_t spare, uint32_t rate, Key sample_key) const {
  if (options_.start == Start::kGiven) return std::llround(options_.start_seconds * rate);
  if (options_.start == Start::kCenter) return spare / 2;
  return static_cast<uint64_t>(draw_start(sample_key) * static_cast<double>(spare + 1));
}

// Leaves a row for each channel, or one for their mean, in `padded`. Beyond the sound they are 0.
void AudioField::read_channels(Sound& sound, Range range, Workspace& workspace) const {
  const size_t channels = sound.info.channels;
  checked_size("sound", product({channels, range.count}, sizeof(float)), workspace.max_bytes);
  std::vector<float>& rows = workspace.signal.padded;
  rows.resize(channels * range.count);
  const auto before = static_cast<size_t>(std::max<int64_t>(-range.first, 0));
  const uint64_t first = range.first + static_cast<int64_t>(before);
  const auto count =
      static_cast<size_t>(std::min<uint64_t>(range.count - before, sound.info.frames - first));
  sound.read(first, count, rows.data() + before, range.count);
  for (size_t channel = 0; channel < channels; ++channel) {
    float* const row = rows.data() + channel * range.count;
    std::fill_n(row, before, 0.0F);
    std::fill(row + before + count, row + range.count, 0.0F);
    if (!options_.mono || channel == 0) continue;
    const float divisor = channel + 1 == channels ? static_cast<float>(channels) : 1;
    for (size_t i = 0; i < range.count; ++i) rows[i] = (rows[i] + row[i]) / divisor;
  }
}

void AudioField::decode(Sound& sound, Workspace& workspace) const {
  const uint32_t rate = options_.rate.value_or(sound.info.rate);
  const sound::Resampler* filter =
      rate == sound.info.rate ? nullptr : &resampler(sound.info.rate, rate);
  const uint64_t total =
      filter != nullptr ? filter->count_outputs(sound.info.frames) : sound.info.frames;
  const uint64_t wanted = options_.seconds ? std::llround(*options_.seconds * rate) : total;
  const uint64_t first = first_sample(total - std::min(wanted, total), rate, workspace.sample_key);
  if (first >= total) {
    throw DataError(total == 0
                        ? "it holds no sound"
                        : "it ends at sample " + std::to_string(total) + ", before the start");
  }
  const uint64_t count = std::min(wanted, total - first);
  const uint64_t length = options_.seconds ? wanted : count;
  if (count < length && !options_.pad) {
    throw DataError("it has only " + std::to_string(count) + " of " + std::to_string(length) +
                    " samples; give Audio a pad");
  }

  sound::Signal& signal = workspace.signal;
  signal.shape = options_.mono ? Shape{length} : Shape{sound.info.channels, length};
  signal.values.resize(
      checked_size("sound", product(signal.shape, sizeof(float)), workspace.max_bytes) /
      sizeof(float));
  const Range outputs{static_cast<int64_t>(first), static_cast<size_t>(count)};
  const Range inputs = filter != nullptr ? filter->inputs_for(outputs) : outputs;
  read_channels(sound, inputs, workspace);
  for (size_t row = 0; row < signal.rows(); ++row) {
    const float* const in = signal.padded.data() + row * inputs.count;
    float* const out = signal.values.data() + row * length;
    if (filter != nullptr) {
      filter->run(in, outputs, out);
    } else {
      std::copy_n(in, count, out);
    }
    std::fill(out + count, out + length, options_.pad.value_or(0));
  }
}

void AudioField::load(uint64_t index, Key key, Workspace& workspace,
                      const Allocate& allocate) const {
  StoredBytes file = files_->open_bytes(index, workspace);
  std::unique_ptr<Sound> sound = open_wav(file, file.size());
  if (!sound) sound = open_other_(index, file);
  if (options_.seen) options_.seen->rates.at(index) = sound->info.rate;
  decode(*sound, workspace);
  workspace.charge(kDecode);

  sound::Signal& signal = workspace.signal;
  sound::apply(steps_, signal, key);
  copy_bytes(signal.values.data(), signal.values.size() * sizeof(float),
             allocate({DType::kFloat32, signal.shape}));
  workspace.charge(kTransform);
}

}  // namespace turboloader
