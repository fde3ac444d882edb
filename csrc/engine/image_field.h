#pragma once

#include <memory>
#include <utility>

#include "engine/field.h"
#include "transforms/pipeline.h"

namespace turboloader {

// The array that a plan makes.
ArraySpec output_spec(const Plan& plan);

// Encoded images: read, plan from the header, decode what the plan needs, and transform.
class ImageField : public Field {
 public:
  ImageField(ValuesPtr values, ImageOptions options, Pipeline pipeline)
      : values_(std::move(values)), options_(std::move(options)), pipeline_(std::move(pipeline)) {}

  void load(uint64_t index, Key key, Workspace& workspace, const Allocate& allocate) const override;

 private:
  ValuesPtr values_;
  ImageOptions options_;
  Pipeline pipeline_;
};

// Images that are stored as arrays: plan from the shape, read what the plan needs, and transform.
// An array of two axes is H,W whatever the layout.
class ArrayImageField : public Field {
 public:
  // Any mode but kOther converts the colours of uint8 images.
  ArrayImageField(ValuesPtr values, Layout layout, ColorMode mode, Pipeline pipeline)
      : values_(std::move(values)), layout_(layout), mode_(mode), pipeline_(std::move(pipeline)) {}

  void load(uint64_t index, Key key, Workspace& workspace, const Allocate& allocate) const override;

 private:
  ImageInfo stored_info(const ArraySpec& spec) const;

  ValuesPtr values_;
  Layout layout_;
  ColorMode mode_;
  Pipeline pipeline_;
};

}  // namespace turboloader
