// These steps take sounds and spectrograms, and give torchaudio's results.
#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/array.h"
#include "base/random.h"
#include "transforms/plan.h"
#include "transforms/sound/fourier.h"
#include "transforms/sound/resampler.h"

namespace turboloader::sound {

// A Signal holds floats whose last axis is time. A thread keeps one, so that its memory is reused.
struct Signal {
  Shape shape;
  std::vector<float> values;
  std::vector<float> spare;
  std::vector<float> padded;

  size_t length() const { return static_cast<size_t>(shape.back()); }
  size_t rows() const { return static_cast<size_t>(product({shape.begin(), shape.end() - 1})); }
};

class Step {
 public:
  virtual ~Step() = default;

  // Throws DataError if the signal does not fit the step.
  virtual void apply(Signal& signal, Key key) const = 0;
};

using Steps = std::vector<std::shared_ptr<const Step>>;

void apply(const Steps& steps, Signal& signal, Key key);

class Resample : public Step {
 public:
  explicit Resample(Resampler resampler) : resampler_(std::move(resampler)) {}
  void apply(Signal& signal, Key key) const override;

 private:
  Resampler resampler_;
};

class MelSpectrogram : public Step {
 public:
  struct Options {
    std::vector<float> window;  // It is as long as the Fourier transform.
    size_t hop;
    size_t zeros;                     // So many are first put at each end.
    std::optional<PadMode> centring;  // Half a window is then put at each end, in this way.
    double power;
  };
  // A Band is a weighted sum of neighbouring bins.
  struct Band {
    size_t first;
    std::vector<float> weights;
  };

  MelSpectrogram(Options options, std::vector<Band> bands)
      : options_(std::move(options)), bands_(std::move(bands)), fourier_(options_.window.size()) {}
  void apply(Signal& signal, Key key) const override;

 private:
  size_t margin() const { return options_.centring ? options_.window.size() / 2 : 0; }
  void pad(const float* samples, size_t count, std::vector<float>& padded) const;
  void raise(std::vector<Quad>& powers) const;

  Options options_;
  std::vector<Band> bands_;
  Fourier fourier_;
};

class AmplitudeToDB : public Step {
 public:
  AmplitudeToDB(float multiplier, std::optional<float> top_db)
      : multiplier_(multiplier), top_db_(top_db) {}
  void apply(Signal& signal, Key key) const override;

 private:
  float multiplier_;
  std::optional<float> top_db_;
};

// It sets a random run of times or of frequencies to zero.
class Masking : public Step {
 public:
  Masking(bool is_of_time, uint64_t longest, double largest_share, bool is_by_channel)
      : is_of_time_(is_of_time),
        longest_(longest),
        largest_share_(largest_share),
        is_by_channel_(is_by_channel) {}
  void apply(Signal& signal, Key key) const override;

 private:
  bool is_of_time_;
  uint64_t longest_;
  double largest_share_;
  bool is_by_channel_;
};

}  // namespace turboloader::sound
