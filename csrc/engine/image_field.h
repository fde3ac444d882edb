#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "engine/field.h"
#include "transforms/pipeline.h"

namespace turboloader {

using Pipelines = std::vector<Pipeline>;

// Images or masks: plan from the size, get the pixels that the plan needs, and transform.
// It makes the view of its first pipeline. A NextViewField follows it for each other.
class PixelField : public Field {
 public:
  // `cache` may be null. It holds images as they are after the fixed steps that come first.
  PixelField(Pipelines pipelines, std::shared_ptr<SampleCache> cache);

  void load(uint64_t index, Key key, Workspace& workspace, const Allocate& allocate) const final;

 private:
  virtual ImageView read(uint64_t index, Workspace& workspace,
                         const ChooseRegion& choose) const = 0;

  const SampleCache::Entry* read_and_keep(uint64_t index, Key key, Workspace& workspace) const;
  void read_for_views(uint64_t index, Key key, Workspace& workspace) const;

  Pipelines pipelines_;
  std::shared_ptr<SampleCache> cache_;
  Pipelines fixed_;  // One, with the steps whose result is cached.
  Pipelines rest_;
};

// Encoded images.
class ImageField : public PixelField {
 public:
  ImageField(ValuesPtr values, ImageOptions options, Pipelines pipelines,
             std::shared_ptr<SampleCache> cache = nullptr)
      : PixelField(std::move(pipelines), options.draft ? nullptr : std::move(cache)),
        values_(std::move(values)),
        options_(std::move(options)) {}

 private:
  ImageView read(uint64_t index, Workspace& workspace, const ChooseRegion& choose) const override;

  ValuesPtr values_;
  ImageOptions options_;
};

// Images that are stored as arrays. An array of two axes is H,W whatever the layout.
class ArrayImageField : public PixelField {
 public:
  // A colour mode converts the colours of uint8 images, and kClasses takes masks.
  ArrayImageField(ValuesPtr values, Layout layout, ColorMode mode, Pipelines pipelines,
                  std::shared_ptr<SampleCache> cache)
      : PixelField(std::move(pipelines), std::move(cache)),
        values_(std::move(values)),
        layout_(layout),
        mode_(mode) {}

 private:
  ImageView read(uint64_t index, Workspace& workspace, const ChooseRegion& choose) const override;
  ImageInfo stored_info(const ArraySpec& spec) const;

  ValuesPtr values_;
  Layout layout_;
  ColorMode mode_;
};

// Another view of the image that the column before it decoded.
class NextViewField : public Field {
 public:
  void load(uint64_t index, Key key, Workspace& workspace, const Allocate& allocate) const override;
};

}  // namespace turboloader
