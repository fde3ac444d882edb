#pragma once

#include <memory>

#include "formats/arrays/grid.h"

namespace turboloader {

// A CsrGrid is a matrix of compressed sparse rows, seen as a dense one with a chunk for each row.
class CsrGrid : public Grid {
 public:
  using Part = std::shared_ptr<const Grid>;

  // Each part has one axis. `layout` has the type that `values` gives.
  CsrGrid(GridLayout layout, Part values, Part columns, Part row_starts)
      : Grid(std::move(layout)),
        values_(std::move(values)),
        columns_(std::move(columns)),
        row_starts_(std::move(row_starts)) {}

  bool is_local_and_native() const override {
    return values_->is_local_and_native() && columns_->is_local_and_native() &&
           row_starts_->is_local_and_native();
  }

 private:
  bool read_overlap(const Overlap& overlap, ReadContext& context) const override;
  bool decode(uint64_t number, const std::function<uint8_t*()>& allocate,
              ReadContext& context) const override;

  Part values_;
  Part columns_;
  Part row_starts_;
};

}  // namespace turboloader
