// These column readers are built on other column readers.
#pragma once

#include <vector>

#include "formats/column_reader.h"

namespace turboloader {

// Finds the part that holds an item, among parts laid end to end.
class Partition {
 public:
  struct Position {
    size_t part;
    uint64_t offset;
  };

  void add(uint64_t size) { ends_.push_back(total() + size); }
  uint64_t total() const { return ends_.empty() ? 0 : ends_.back(); }

  Position find(uint64_t item) const {
    const size_t part = std::upper_bound(ends_.begin(), ends_.end(), item) - ends_.begin();
    return {part, item - (part == 0 ? 0 : ends_[part - 1])};
  }

 private:
  std::vector<uint64_t> ends_;
};

// Each sample of a Redirected is some sample of another column reader.
class Redirected : public ColumnReader {
 public:
  ArrayView view(uint64_t index, ReadContext& context) const final;
  StoredBytes open_bytes(uint64_t index, ReadContext& context) const final;
  std::optional<ArraySpec> spec_ahead(uint64_t index) const final;
  void read(uint64_t index, const Box* part, uint8_t* out, ReadContext& context) const final;
  uint64_t count_frames(uint64_t index) const final;
  Frame view_frame(uint64_t index, uint64_t number, ReadContext& context) const final;
  void read_ahead(uint64_t index, ReadContext& context) const final;
  void read_part_ahead(uint64_t index, const Box& part, ReadContext& context) const final;
  void prefetch(uint64_t index, ReadContext& context) const final;

 private:
  virtual std::pair<const ColumnReader&, uint64_t> target(uint64_t index) const = 0;
};

// End to end.
class Chained : public Redirected {
 public:
  explicit Chained(std::vector<ColumnReaderPtr> parts);

  uint64_t size() const override { return partition_.total(); }
  std::optional<ArraySpec> gather_spec() const override;
  void gather(SampleList samples, size_t bytes, uint8_t* out, ReadContext& context) const override;

 private:
  std::pair<const ColumnReader&, uint64_t> target(uint64_t index) const override;

  std::vector<ColumnReaderPtr> parts_;
  Partition partition_;
};

// Indices that all the fields of a subset share: a table of them, or else a run.
struct Selection {
  std::vector<uint64_t> table;
  uint64_t first = 0;
  uint64_t count = 0;
};

class Selected : public Redirected {
 public:
  Selected(ColumnReaderPtr reader, std::shared_ptr<const Selection> selection);

  uint64_t size() const override { return selection_->count; }
  std::optional<ArraySpec> gather_spec() const override { return reader_->gather_spec(); }
  void gather(SampleList samples, size_t bytes, uint8_t* out, ReadContext& context) const override;

 private:
  std::pair<const ColumnReader&, uint64_t> target(uint64_t index) const override;

  ColumnReaderPtr reader_;
  std::shared_ptr<const Selection> selection_;
};

// The samples of another reader, of which some are known to be bad.
class WithBadSamples : public ColumnReader {
 public:
  struct BadSample {
    uint64_t index;
    uint64_t cause;  // This is a place in the list of causes.
  };

  // `bad` is sorted by index.
  WithBadSamples(ColumnReaderPtr reader, std::vector<BadSample> bad,
                 std::vector<std::string> causes)
      : reader_(std::move(reader)), bad_(std::move(bad)), causes_(std::move(causes)) {}

  uint64_t size() const override { return reader_->size(); }
  ArrayView view(uint64_t index, ReadContext& context) const override;
  std::optional<ArraySpec> gather_spec() const override { return reader_->gather_spec(); }
  void gather(SampleList samples, size_t bytes, uint8_t* out, ReadContext& context) const override;
  StoredBytes open_bytes(uint64_t index, ReadContext& context) const override {
    check(index);
    return reader_->open_bytes(index, context);
  }
  std::optional<ArraySpec> spec_ahead(uint64_t index) const override {
    return reader_->spec_ahead(index);
  }
  void read(uint64_t index, const Box* part, uint8_t* out, ReadContext& context) const override;
  void read_ahead(uint64_t index, ReadContext& context) const override {
    if (find(index) == nullptr) reader_->read_ahead(index, context);
  }

 private:
  const BadSample* find(uint64_t index) const;
  void check(uint64_t index) const;

  ColumnReaderPtr reader_;
  std::vector<BadSample> bad_;
  std::vector<std::string> causes_;
};

// Gives the numbers in values that are .npy files.
class NpyReader : public ColumnReader {
 public:
  explicit NpyReader(ColumnReaderPtr files) : files_(std::move(files)) {}

  uint64_t size() const override { return files_->size(); }
  ArrayView view(uint64_t index, ReadContext& context) const override;
  void read_ahead(uint64_t index, ReadContext& context) const override {
    files_->read_ahead(index, context);
  }

 private:
  ColumnReaderPtr files_;
};

// A Conversion is the type and shape that an `Array` field asks for.
struct Conversion {
  std::optional<DType> dtype;                 // Bytes are viewed as this, and numbers cast to it.
  bool big_endian = false;                    // This applies when raw bytes are viewed as numbers.
  std::optional<std::vector<int64_t>> shape;  // One extent may be -1.
};

class Converted : public ColumnReader {
 public:
  Converted(ColumnReaderPtr reader, Conversion conversion)
      : reader_(std::move(reader)),
        conversion_(std::move(conversion)),
        stored_spec_(reader_->gather_spec()) {}

  uint64_t size() const override { return reader_->size(); }
  ArrayView view(uint64_t index, ReadContext& context) const override;
  std::optional<ArraySpec> spec_ahead(uint64_t index) const override;
  void read(uint64_t index, const Box* part, uint8_t* out, ReadContext& context) const override;
  std::optional<ArraySpec> gather_spec() const override { return retyped(stored_spec_); }
  void gather(SampleList samples, size_t bytes, uint8_t* out, ReadContext& context) const override;
  void read_ahead(uint64_t index, ReadContext& context) const override {
    reader_->read_ahead(index, context);
  }
  void prefetch(uint64_t index, ReadContext& context) const override {
    reader_->prefetch(index, context);
  }

 private:
  ArrayView retype(ArrayView value, DType dtype, ReadContext& context) const;
  std::optional<ArraySpec> retyped(std::optional<ArraySpec> spec) const;

  ColumnReaderPtr reader_;
  Conversion conversion_;
  std::optional<ArraySpec> stored_spec_;  // This is set if the samples can be gathered.
};

// The bytes of NumPy's strings, which Python would fail on if any were no Unicode.
class CodePoints : public ColumnReader {
 public:
  CodePoints(ColumnReaderPtr reader, bool big_endian)
      : reader_(std::move(reader)), big_endian_(big_endian) {}

  uint64_t size() const override { return reader_->size(); }
  ArrayView view(uint64_t index, ReadContext& context) const override;
  void read_ahead(uint64_t index, ReadContext& context) const override {
    reader_->read_ahead(index, context);
  }

 private:
  ColumnReaderPtr reader_;
  bool big_endian_;
};

// Indices gives each sample's own index, for values that only Python can make.
class Indices : public ColumnReader {
 public:
  explicit Indices(uint64_t size) : size_(size) {}

  uint64_t size() const override { return size_; }
  ArrayView view(uint64_t index, ReadContext& context) const override;

 private:
  uint64_t size_;
};

}  // namespace turboloader
