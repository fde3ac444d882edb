#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "codecs/sound.h"
#include "fields/field.h"
#include "transforms/sound/steps.h"

namespace turboloader {

// Draws where a clip or a crop begins, from 0 to 1. A sample's sound and video get the same.
inline double draw_start(Key sample_key) { return Draws(sample_key.with("start")).uniform(); }

// The rate that each sample's file has, or 0 until it has been loaded.
struct StoredRates {
  explicit StoredRates(size_t samples) : rates(samples) {}

  std::vector<std::atomic<uint32_t>> rates;
};

// An AudioField decodes a part of each recording. That part is exactly what it would be in the
// whole recording, at the same rate.
class AudioField : public Field {
 public:
  enum class Start : uint8_t { kRandom, kCenter, kGiven };
  struct Options {
    std::optional<uint32_t> rate;
    std::optional<double> seconds;
    Start start;
    double start_seconds;
    bool mono;
    std::optional<float> pad;
    std::shared_ptr<StoredRates> seen;  // If it is not null, it is filled in.
  };
  // It opens what is not plain WAV.
  using OpenOther = std::function<std::unique_ptr<Sound>(uint64_t index, StoredBytes&)>;

  AudioField(ColumnReaderPtr files, Options options, OpenOther open_other, sound::Steps steps)
      : files_(std::move(files)),
        options_(std::move(options)),
        open_other_(std::move(open_other)),
        steps_(std::move(steps)) {}

  void load(uint64_t index, Key key, Workspace& workspace, const Allocate& allocate) const override;
  void read_ahead(uint64_t index, ReadContext& context) const override {
    if (!options_.seconds) files_->read_ahead(index, context);
  }

 private:
  using Range = sound::Resampler::Range;

  void decode(Sound& sound, Workspace& workspace) const;
  uint64_t first_sample(uint64_t spare, uint32_t rate, Key sample_key) const;
  void read_channels(Sound& sound, Range range, Workspace& workspace) const;
  const sound::Resampler& resampler(uint32_t from, uint32_t to) const;

  ColumnReaderPtr files_;
  Options options_;
  OpenOther open_other_;
  sound::Steps steps_;
  mutable std::mutex mutex_;
  mutable std::map<uint32_t, sound::Resampler> resamplers_;  // Each stored rate has one.
};

}  // namespace turboloader
