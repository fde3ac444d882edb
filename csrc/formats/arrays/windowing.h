#pragma once

#include "formats/adapters.h"
#include "formats/arrays/grid.h"

namespace turboloader {

// A WindowGrid splits an array into samples, which are windows over its leading axes, numbered in C
// order. With no axes, the whole array is the one sample.
struct WindowGrid {
  Shape window;
  Shape stride;
  Shape counts;              // These count the windows along each axis.
  uint64_t first_row = 0;    // The windows begin here on the first axis.
  bool single_rows = false;  // The window's first extent is 1, and the samples lack that axis.
  Reuse reuse = Reuse::kYes;
};

// The samples of grids that are stacked along their first axis, and otherwise alike.
class Windowing : public ColumnReader {
 public:
  // Throws std::invalid_argument if the windows do not fit.
  Windowing(std::vector<std::shared_ptr<const Grid>> grids, WindowGrid windows);

  uint64_t size() const override { return product(windows_.counts); }
  ArrayView view(uint64_t index, ReadContext& context) const override;
  std::optional<ArraySpec> spec_ahead(uint64_t /*index*/) const override { return spec_; }
  void read(uint64_t index, const Box* part, uint8_t* out, ReadContext& context) const override;
  std::optional<ArraySpec> gather_spec() const override;
  void gather(SampleList samples, size_t bytes, uint8_t* out, ReadContext& context) const override;
  void read_ahead(uint64_t index, ReadContext& context) const override;
  void read_part_ahead(uint64_t index, const Box& part, ReadContext& context) const override {
    read_box_ahead(index, &part, context);
  }
  void prefetch(uint64_t index, ReadContext& context) const override;

 private:
  // Calls `use(grid, start, extent, bytes before)` for each grid that the sample lies in.
  template <class Use>
  void each_box(uint64_t index, const Box* part, const Use& use) const;
  void read_box_ahead(uint64_t index, const Box* part, ReadContext& context) const;

  std::vector<std::shared_ptr<const Grid>> grids_;
  Partition rows_;
  WindowGrid windows_;
  ArraySpec spec_;
};

}  // namespace turboloader
