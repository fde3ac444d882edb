#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/random.h"
#include "codecs/image/image_reader.h"
#include "fields/sample_cache.h"
#include "fields/views.h"
#include "formats/column_reader.h"
#include "transforms/sound/steps.h"

namespace turboloader {

// Contiguous values, with a share in their memory.
struct Array {
  ArraySpec spec;
  std::shared_ptr<uint8_t> data;

  static Array allocate(const ArraySpec& spec);
};

// A Workspace holds what one thread keeps from sample to sample.
struct Workspace : ReadContext {
  using ReadContext::ReadContext;

  ImageReader images;
  Scratch planes;
  Scratch pixels;
  Views views;
  Views tail;         // This runs the steps after a callable, while later views wait.
  Size decoded_size;  // This is the size of the last image or mask.

  ArrayView series;  // These are the frames in hand, if their reader gives them all at once.
  sound::Signal signal;

  Scratch tile;
  Scratch canvas;
  uint64_t mosaic_attempt = 0;    // So many sets of partners have had a bad sample among them.
  std::vector<Size> image_sizes;  // The sample's image has this size, in each of its tiles.

  // Takes `decoded_size` for a tile's size, or throws DataError if another field's differed.
  void align(size_t tile_number);
};

// The bad data is not in the sample that was asked for, but in one that a mosaic joins to it.
class BadPartner : public DataError {
 public:
  BadPartner(uint64_t index, const std::string& cause) : DataError(cause), index(index) {}

  uint64_t index;
};

// A Field makes one named part of every sample. It is immutable, and all threads share it.
class Field {
 public:
  // Gives the place for a result, once its form is known: usually its row in the batch.
  using Allocate = std::function<uint8_t*(const ArraySpec&)>;

  virtual ~Field() = default;

  // Calls `allocate` once and fills what it gives. Throws DataError for a bad sample.
  virtual void load(uint64_t index, Key key, Workspace& workspace,
                    const Allocate& allocate) const = 0;

  // Takes the commands for one frame, with its number. `frames` is 0 if the sample has no such
  // axis.
  using AddCommands =
      std::function<void(const gpu::SampleCommands&, uint64_t number, uint64_t frames)>;

  // This is like `load`, but leaves the work to the GPU. Only fields of images and masks support
  // it.
  virtual void pack(uint64_t /*index*/, Key /*key*/, Workspace& /*workspace*/,
                    const AddCommands& /*add*/) const {
    throw std::logic_error("this field has no work for the GPU");
  }

  // Returns the reader whose values are this field's as they stand, or null if there is none.
  virtual const ColumnReader* plain_reader() const { return nullptr; }

  virtual void read_ahead(uint64_t /*index*/, ReadContext& /*context*/) const {}
  virtual void prefetch(uint64_t /*index*/, Workspace& /*workspace*/) const {}

  // `load`, into memory of its own.
  Array load_alone(uint64_t index, Key key, Workspace& workspace) const;
};

// A PlainField gives its values as they are read.
class PlainField : public Field {
 public:
  explicit PlainField(ColumnReaderPtr reader, std::shared_ptr<SampleCache> cache = nullptr)
      : reader_(std::move(reader)), cache_(std::move(cache)) {}

  void load(uint64_t index, Key key, Workspace& workspace, const Allocate& allocate) const override;
  const ColumnReader* plain_reader() const override { return cache_ ? nullptr : reader_.get(); }
  void read_ahead(uint64_t index, ReadContext& context) const override {
    if (!cache_ || cache_->find(index) == nullptr) reader_->read_ahead(index, context);
  }
  void prefetch(uint64_t index, Workspace& workspace) const override {
    if (!cache_ || cache_->find(index) == nullptr) reader_->prefetch(index, workspace);
  }

 private:
  void read(uint64_t index, Workspace& workspace, const Allocate& allocate) const;

  ColumnReaderPtr reader_;
  std::shared_ptr<SampleCache> cache_;
};

}  // namespace turboloader
