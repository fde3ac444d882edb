// What the readers that put a sample together from parts of other readers' samples have in common.
#pragma once

#include <functional>
#include <string>

#include "formats/column_reader.h"

namespace turboloader {

// An OpenSample gives parts of one sample, whichever kind its reader is.
class OpenSample {
 public:
  // If the reader can only view its samples, `context` must not be used until the last `read`.
  OpenSample(const ColumnReader& reader, uint64_t index, ReadContext& context);

  const ArraySpec& spec() const { return whole_.spec; }

  // `part` is null for the whole value.
  void read(const Box* part, uint8_t* out) const;

 private:
  const ColumnReader& reader_;
  uint64_t index_;
  ReadContext& context_;
  ArrayView whole_;
  bool is_viewed_;
};

// An Assembled writes each part straight into its place in the result.
class Assembled : public ColumnReader {
 public:
  ArrayView view(uint64_t index, ReadContext& context) const override;
  void read(uint64_t index, const Box* part, uint8_t* out, ReadContext& context) const final;

 protected:
  using Allocate = std::function<uint8_t*(const ArraySpec&)>;

  // Calls `allocate` once, with the spec of the part or else of the whole, and fills what it gives.
  virtual void assemble(uint64_t index, const Box* part, const Allocate& allocate,
                        ReadContext& context) const = 0;
};

// Returns the part, or a box around the whole shape if there is none.
inline Box box_or_whole(const Box* part, const Shape& shape) {
  return part != nullptr ? *part : Box{Shape(shape.size()), shape};
}

// A Pad is the number, of any type, that fills the places where nothing is stored.
class Pad {
 public:
  explicit Pad(const ArrayView& number) : dtype_(number.spec.dtype), bytes_(number.bytes()) {}

  // `spec` is that of `out`.
  void fill(const ArraySpec& spec, uint8_t* out) const;

  double value() const;

 private:
  DType dtype_;
  std::string bytes_;
};

}  // namespace turboloader
