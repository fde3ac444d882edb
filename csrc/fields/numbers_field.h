#pragma once

#include <utility>
#include <vector>

#include "fields/field.h"

namespace turboloader {

// A NumbersField does what ToTensor and Normalize do, to numbers that are no image.
class NumbersField : public Field {
 public:
  // There is at least one step. They go along this axis, and compute in float32.
  NumbersField(ColumnReaderPtr reader, std::vector<Normalization> steps, size_t axis,
               DType float_type)
      : reader_(std::move(reader)),
        steps_(std::move(steps)),
        axis_(axis),
        float_type_(float_type) {}

  void load(uint64_t index, Key key, Workspace& workspace, const Allocate& allocate) const override;
  void read_ahead(uint64_t index, ReadContext& context) const override {
    reader_->read_ahead(index, context);
  }

 private:
  ColumnReaderPtr reader_;
  std::vector<Normalization> steps_;
  size_t axis_;
  DType float_type_;
};

}  // namespace turboloader
