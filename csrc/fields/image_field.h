#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "fields/joint_pipeline.h"
#include "transforms/pipeline.h"

namespace turboloader {

using Pipelines = std::vector<Pipeline>;

// Images or masks: plan from the size, get the pixels that the plan needs, and transform.
// It makes the view of its first pipeline. A NextViewField follows it for each other.
class PixelField : public Field {
 public:
  // `cache` may be null. It holds images as they are after the fixed steps that come first.
  // `may_stay_coded` says that every view will be packed, so that none needs pixels.
  // With `has_frames`, a sample is a series of images that share their draws. It has one view, and
  // no cache.
  PixelField(Pipelines pipelines, std::shared_ptr<SampleCache> cache, bool may_stay_coded,
             bool has_frames);

  void load(uint64_t index, Key key, Workspace& workspace, const Allocate& allocate) const final;
  void pack(uint64_t index, Key key, Workspace& workspace, const AddCommands& add) const final;
  void read_ahead(uint64_t index, ReadContext& context) const final {
    if (!cache_ || cache_->find(index) == nullptr) reader().read_ahead(index, context);
  }
  void prefetch(uint64_t index, Workspace& workspace) const final {
    if (!cache_ || cache_->find(index) == nullptr) reader().prefetch(index, workspace);
  }

  // Leaves `workspace.views` ready to make the first view.
  void prepare_views(uint64_t index, const PlanInput& input, Workspace& workspace) const;

 protected:
  bool has_frames() const { return has_frames_; }

 private:
  virtual const ColumnReader& reader() const = 0;
  virtual uint64_t count_frames(uint64_t index, Workspace& workspace) const = 0;
  virtual Picture read(uint64_t index, uint64_t frame, Workspace& workspace,
                       const ChooseRegion& choose) const = 0;

  // Calls `use(number, frames)` with the views ready for each frame.
  template <class Use>
  void each_frame(uint64_t index, Key key, Workspace& workspace, const Use& use) const;
  Wanted plan_views(const ImageInfo& image, const PlanInput& input, Workspace& workspace,
                    int max_reduction) const;
  const SampleCache::Entry* read_and_keep(uint64_t index, const PlanInput& input,
                                          Workspace& workspace) const;
  void read_for_views(uint64_t index, uint64_t frame, const PlanInput& input,
                      Workspace& workspace) const;

  Pipelines pipelines_;
  std::shared_ptr<SampleCache> cache_;
  Pipelines fixed_;  // This is one pipeline, with the steps whose result is cached.
  Pipelines rest_;
  bool may_stay_coded_;
  bool has_frames_;
};

// Encoded images.
class ImageField : public PixelField {
 public:
  ImageField(ColumnReaderPtr reader, ImageOptions options, Pipelines pipelines,
             std::shared_ptr<SampleCache> cache = nullptr, bool may_stay_coded = false,
             bool has_frames = false)
      : PixelField(std::move(pipelines), options.draft ? nullptr : std::move(cache), may_stay_coded,
                   has_frames),
        reader_(std::move(reader)),
        options_(std::move(options)) {}

 private:
  Picture read(uint64_t index, uint64_t frame, Workspace& workspace,
               const ChooseRegion& choose) const override;
  const ColumnReader& reader() const override { return *reader_; }
  uint64_t count_frames(uint64_t index, Workspace& /*workspace*/) const override {
    return reader_->count_frames(index);
  }

  ColumnReaderPtr reader_;
  ImageOptions options_;
};

// Images that are stored as arrays. An array of two axes is H,W whatever the layout.
class ArrayImageField : public PixelField {
 public:
  // A colour mode converts the colours of uint8 images, and kClasses takes masks. In an array that
  // is transposed, the columns come before the rows.
  ArrayImageField(ColumnReaderPtr reader, Layout layout, ColorMode mode, Pipelines pipelines,
                  std::shared_ptr<SampleCache> cache, bool is_transposed, bool has_frames = false)
      : PixelField(std::move(pipelines), std::move(cache), false, has_frames),
        reader_(std::move(reader)),
        layout_(layout),
        mode_(mode),
        is_transposed_(is_transposed) {}

 private:
  Picture read(uint64_t index, uint64_t frame, Workspace& workspace,
               const ChooseRegion& choose) const override;
  const ColumnReader& reader() const override { return *reader_; }
  uint64_t count_frames(uint64_t index, Workspace& workspace) const override;
  ArrayView open(uint64_t index, Workspace& workspace) const;
  ImageInfo stored_info(const ArraySpec& spec) const;
  Shape as_stored(Shape hwc, size_t rank) const;

  ColumnReaderPtr reader_;
  Layout layout_;
  ColorMode mode_;
  bool is_transposed_;
};

// Images or masks whose plan depends on the sample's boxes, or that are part of a mosaic.
class JointPixelField : public Field {
 public:
  // With a mosaic, `pixels` has the steps before it, and `after` is one pipeline with the rest.
  JointPixelField(std::shared_ptr<const PixelField> pixels, JointPipelinePtr joint, Pipelines after)
      : pixels_(std::move(pixels)), joint_(std::move(joint)), after_(std::move(after)) {}

  void load(uint64_t index, Key key, Workspace& workspace, const Allocate& allocate) const override;
  void pack(uint64_t index, Key key, Workspace& workspace, const AddCommands& add) const override;
  void read_ahead(uint64_t index, ReadContext& context) const override {
    pixels_->read_ahead(index, context);
  }

 private:
  void prepare_views(uint64_t index, Key key, Workspace& workspace) const;

  std::shared_ptr<const PixelField> pixels_;
  JointPipelinePtr joint_;
  Pipelines after_;
};

// Another view of the image that the column before it decoded.
class NextViewField : public Field {
 public:
  void load(uint64_t index, Key key, Workspace& workspace, const Allocate& allocate) const override;
  void pack(uint64_t index, Key key, Workspace& workspace, const AddCommands& add) const override;
};

}  // namespace turboloader
