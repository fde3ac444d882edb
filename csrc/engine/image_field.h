#pragma once

#include <memory>
#include <utility>

#include "engine/field.h"
#include "formats/record_table.h"
#include "transforms/pipeline.h"

namespace turboloader {

// The array that a plan makes.
ArraySpec output_spec(const Plan& plan);

// Encoded images: read, plan from the header, decode what the plan needs, and transform.
class ImageField : public Field {
 public:
  ImageField(std::shared_ptr<const RecordTable> records, ImageOptions options, Pipeline pipeline)
      : records_(std::move(records)),
        options_(std::move(options)),
        pipeline_(std::move(pipeline)) {}

  void load(uint64_t index, Key key, Workspace& workspace, const Allocate& allocate) const override;

 private:
  std::shared_ptr<const RecordTable> records_;
  ImageOptions options_;
  Pipeline pipeline_;
};

}  // namespace turboloader
