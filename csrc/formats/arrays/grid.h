// A Grid is an array that is stored in equal chunks. A contiguous array is a grid of one chunk.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/strided_copy.h"
#include "codecs/numbers.h"
#include "formats/column_reader.h"

namespace turboloader {

struct GridLayout {
  DType dtype = DType::kUint8;
  bool big_endian = false;
  Shape shape;
  Shape chunk_shape;
  // These say where the items are in a decoded chunk. They cover transposed chunks, and members of
  // records.
  uint64_t first_item = 0;
  Shape strides;
  uint64_t chunk_bytes = 0;
  std::string fill;  // This stored item fills the chunks that were never written.
  std::optional<Unpacking> unpacking;
  uint64_t id = 0;  // Grids with the same id have the same decoded chunks.
};

// Reuse says whether other reads are going to want the same chunks.
enum class Reuse : uint8_t { kNo, kYes };

class Grid {
 public:
  // Throws std::invalid_argument if the items do not lie within a chunk.
  explicit Grid(GridLayout layout);
  virtual ~Grid() = default;

  const Shape& shape() const { return layout_.shape; }
  DType dtype() const { return layout_.unpacking ? layout_.unpacking->dtype : layout_.dtype; }

  // Reads only the chunks that the box touches. `start` and `extent` have an item for each axis.
  void read(const uint64_t* start, const uint64_t* extent, Reuse reuse, uint8_t* out,
            ReadContext& context) const;

  virtual bool is_local_and_native() const { return true; }

  // Reads the rows `first + step * index`, end to end, if the whole array is in memory. Returns
  // whether it is.
  bool gather_rows(SampleList samples, uint64_t first, uint64_t step, uint8_t* out,
                   ReadContext& context) const;

  // Asks for the bytes that reading the box will take.
  void read_ahead(const uint64_t* start, const uint64_t* extent, ReadContext& context) const;

  // Asks the CPU for the front of a row, if that is in memory.
  void prefetch(uint64_t row, const ReadContext& context) const;

 protected:
  // The share of one chunk in a read.
  struct Overlap {
    uint64_t number;  // Chunks are numbered in C order.
    uint64_t offset;  // This is an offset in the decoded chunk.
    StridedCopy& copy;
    uint8_t* out;
    Reuse reuse;
    const uint64_t* sides;
  };

  // Returns false if the chunk was never written.
  virtual bool read_overlap(const Overlap& overlap, ReadContext& context) const;
  // Returns false if the chunk was never written. `allocate` gives memory for the whole chunk.
  virtual bool decode(uint64_t number, const std::function<uint8_t*()>& allocate,
                      ReadContext& context) const = 0;

  virtual void read_overlap_ahead(const Overlap& /*overlap*/, ReadContext& /*context*/) const {}

  // Returns the decoded chunk if it can be had at no cost, and otherwise null.
  virtual const uint8_t* at_hand(uint64_t number, const ReadContext& context) const;

  const GridLayout& layout() const { return layout_; }
  Shape position_of(uint64_t number) const;

 private:
  template <class Use>
  void each_overlap(const uint64_t* start, const uint64_t* extent, Reuse reuse, uint8_t* out,
                    const Use& use) const;
  void check_pieces(const uint64_t* extent) const;
  void fill(const Overlap& overlap, const uint64_t* extent) const;
  template <class Copy>
  void read_items(size_t count, uint8_t* out, ReadContext& context, const Copy& copy) const;
  bool read_through_cache(const Overlap& overlap, ReadContext& context) const;

  GridLayout layout_;
  Shape counts_;  // These count the chunks along each axis.
  uint64_t count_;
};

class MemoryGrid : public Grid {
 public:
  MemoryGrid(GridLayout layout, const uint8_t* data, std::shared_ptr<void> owner)
      : Grid(std::move(layout)), data_(data), owner_(std::move(owner)) {}

 private:
  bool read_overlap(const Overlap& overlap, ReadContext& context) const override;
  bool decode(uint64_t number, const std::function<uint8_t*()>& allocate,
              ReadContext& context) const override;
  const uint8_t* at_hand(uint64_t number, const ReadContext& context) const override;

  const uint8_t* data_;
  std::shared_ptr<void> owner_;
};

// In a FallbackGrid, the format's own library decodes the chunks.
class FallbackGrid : public Grid {
 public:
  using Decode = std::function<void(const Shape& position, MutableBytes out)>;

  FallbackGrid(GridLayout layout, Decode decode)
      : Grid(std::move(layout)), decode_(std::move(decode)) {}

  bool is_local_and_native() const override { return false; }

 private:
  bool read_overlap(const Overlap& overlap, ReadContext& context) const override;
  bool decode(uint64_t number, const std::function<uint8_t*()>& allocate,
              ReadContext& context) const override;

  Decode decode_;
};

}  // namespace turboloader
