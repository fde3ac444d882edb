// These cut random boxes out of volumes, and flip and turn them.
#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/random.h"
#include "formats/assembled.h"

namespace turboloader {

// A PatchSampler draws a sample's box from its key, so all the sample's fields get the same.
struct PatchSampler {
  struct Volume {
    Shape shape;                 // These are the axes that patches cut.
    std::vector<Shape> classes;  // Each lists some voxels of one class, numbered in C order.
  };

  // One axis of a patch runs along an axis of the volume, from `start` on or back to there.
  struct Axis {
    size_t stored;
    int64_t start;  // It is negative if the volume is too short.
    bool is_reversed;
  };

  std::vector<Volume> volumes;
  Shape shape;
  uint64_t per_volume = 1;
  double foreground = 0;  // This is the chance that a patch is centred on a voxel of a class.
  std::vector<size_t> flips;
  std::optional<std::pair<size_t, size_t>> turn;

  std::vector<Axis> draw(uint64_t index, Key key) const;
};

class Patches : public Assembled {
 public:
  // `volumes` knows its specs ahead.
  Patches(ColumnReaderPtr volumes, std::shared_ptr<const PatchSampler> sampler,
          std::optional<Pad> pad)
      : volumes_(std::move(volumes)), sampler_(std::move(sampler)), pad_(std::move(pad)) {}

  uint64_t size() const override { return sampler_->volumes.size() * sampler_->per_volume; }
  std::optional<ArraySpec> spec_ahead(uint64_t index) const override { return spec_of(index); }

 private:
  ArraySpec spec_of(uint64_t index) const;
  void assemble(uint64_t index, const Box* part, const Allocate& allocate,
                ReadContext& context) const override;

  ColumnReaderPtr volumes_;
  std::shared_ptr<const PatchSampler> sampler_;
  std::optional<Pad> pad_;
};

}  // namespace turboloader
