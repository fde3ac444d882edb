#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "formats/assembled.h"

namespace turboloader {

// An Indexed picks from each sample axis by axis, as zarr's `oindex` does. It reads only the runs
// that are picked, unless there are very many.
class Indexed : public Assembled {
 public:
  struct Slice {  // It is as in Python.
    std::optional<int64_t> start;
    std::optional<int64_t> stop;
    int64_t step = 1;
  };
  // One number drops its axis, and counts from the end if it is negative.
  using Index = std::variant<int64_t, Slice, std::vector<uint64_t>>;

  // Any further axes come whole.
  Indexed(ColumnReaderPtr reader, std::vector<Index> indices)
      : reader_(std::move(reader)), indices_(std::move(indices)) {}

  uint64_t size() const override { return reader_->size(); }
  std::optional<ArraySpec> spec_ahead(uint64_t index) const override;
  void read_ahead(uint64_t index, ReadContext& context) const override;

 private:
  void assemble(uint64_t index, const Box* part, const Allocate& allocate,
                ReadContext& context) const override;

  // Returns the positions that are picked on each stored axis, and the shape that they make.
  std::pair<std::vector<Shape>, Shape> resolve(const Shape& stored, const Box* part) const;

  ColumnReaderPtr reader_;
  std::vector<Index> indices_;
};

}  // namespace turboloader
