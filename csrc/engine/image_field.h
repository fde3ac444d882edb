#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "engine/field.h"
#include "transforms/pipeline.h"

namespace turboloader {

// An image field makes the first view of its pipelines. A NextViewField follows it for each other.
using Pipelines = std::vector<Pipeline>;

// Encoded images: read, plan from the header, decode what the plan needs, and transform.
class ImageField : public Field {
 public:
  ImageField(ValuesPtr values, ImageOptions options, Pipelines pipelines)
      : values_(std::move(values)),
        options_(std::move(options)),
        pipelines_(std::move(pipelines)) {}

  void load(uint64_t index, Key key, Workspace& workspace, const Allocate& allocate) const override;

 private:
  ValuesPtr values_;
  ImageOptions options_;
  Pipelines pipelines_;
};

// Images that are stored as arrays: plan from the shape, read what the plan needs, and transform.
// An array of two axes is H,W whatever the layout.
class ArrayImageField : public Field {
 public:
  // Any mode but kOther converts the colours of uint8 images, and kClasses takes masks.
  ArrayImageField(ValuesPtr values, Layout layout, ColorMode mode, Pipelines pipelines)
      : values_(std::move(values)),
        layout_(layout),
        mode_(mode),
        pipelines_(std::move(pipelines)) {}

  void load(uint64_t index, Key key, Workspace& workspace, const Allocate& allocate) const override;

 private:
  ImageInfo stored_info(const ArraySpec& spec) const;

  ValuesPtr values_;
  Layout layout_;
  ColorMode mode_;
  Pipelines pipelines_;
};

// Another view of the image that the column before it decoded.
class NextViewField : public Field {
 public:
  void load(uint64_t index, Key key, Workspace& workspace, const Allocate& allocate) const override;
};

}  // namespace turboloader
