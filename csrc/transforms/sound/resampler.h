#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace turboloader::sound {

// A SincFilter is a windowed sinc, with torchaudio's defaults.
struct SincFilter {
  int zero_crossings = 6;  // There are so many on each side.
  double rolloff = 0.99;
  std::optional<double> kaiser_beta = std::nullopt;  // Without it, the window is Hann's.
};

// A Resampler changes a signal's rate. An output depends only on the inputs near it, so a part can
// be made without the rest.
class Resampler {
 public:
  struct Range {
    int64_t first;
    size_t count;
  };

  // Throws DataError if the rates need an absurd filter.
  Resampler(uint32_t from, uint32_t to, const SincFilter& filter = {});

  uint64_t count_outputs(uint64_t inputs) const { return (inputs * to_ + from_ - 1) / from_; }

  // The result reaches beyond the signal's ends, where the caller must put zeros.
  Range inputs_for(Range outputs) const;
  void run(const float* inputs, Range outputs, float* out) const;

 private:
  int64_t first_input(int64_t output) const { return output * from_ / to_ - reach_; }

  int64_t from_;  // The rates are in their lowest terms.
  int64_t to_;
  int64_t reach_;
  size_t taps_;
  std::vector<float> weights_;   // Each of the `to_` phases has `taps_` of them.
  std::vector<uint32_t> steps_;  // After each phase, the inputs move on by so many.
};

}  // namespace turboloader::sound
