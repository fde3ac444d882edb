#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "base/array.h"
#include "formats/read_context.h"
#include "formats/stored_bytes.h"

namespace turboloader {

// A SampleList holds the indices of a few samples that are read together.
struct SampleList {
  static constexpr size_t kMaxCount = 64;

  const uint64_t* indices;
  size_t count;

  const uint64_t* begin() const { return indices; }
  const uint64_t* end() const { return indices + count; }
};

// A Frame is one encoded image of a sample that may have several.
struct Frame {
  ArrayView value;
  std::optional<uint64_t> row = std::nullopt;  // It is this row of another reader.
  // If this is set, the frame has this value throughout, and only the size of the encoded image.
  std::optional<double> padding = std::nullopt;
};

// Runs `action`. If that finds bad data, the cause names the row. _sources/combine/steps.py looks
// for these words.
template <class Action>
decltype(auto) in_row(uint64_t row, const Action& action) {
  return at_place([=] { return "in row " + std::to_string(row) + " of the source"; }, action);
}

// A ColumnReader reads one field of every sample in a source. It is immutable, and all threads
// share it. Reading throws DataError for a bad sample.
//
// There are two kinds. A value in a record shows its type and shape only once it is read. Those of
// a value in a chunk grid are known ahead, so it can be read straight into a batch, or in part.
class ColumnReader {
 public:
  virtual ~ColumnReader() = default;

  virtual uint64_t size() const = 0;

  // The view is valid until the next use of `context`.
  virtual ArrayView view(uint64_t index, ReadContext& context) const = 0;

  // This is for a string of bytes of which only parts may be needed.
  virtual StoredBytes open_bytes(uint64_t index, ReadContext& context) const {
    return StoredBytes(view(index, context).bytes());
  }

  virtual std::optional<ArraySpec> spec_ahead(uint64_t /*index*/) const { return std::nullopt; }

  // Call this only if `spec_ahead` gives a spec. `part` is null for the whole value.
  virtual void read(uint64_t /*index*/, const Box* /*part*/, uint8_t* /*out*/,
                    ReadContext& /*context*/) const {
    throw std::logic_error("these values can only be viewed");
  }

  // Returns the spec of every sample, if they have one and can be gathered. That takes reads which
  // are local and native, because a failed `gather` is done again sample by sample.
  virtual std::optional<ArraySpec> gather_spec() const { return std::nullopt; }

  // Reads whole values, end to end. `bytes` is the size of one.
  virtual void gather(SampleList samples, size_t bytes, uint8_t* out, ReadContext& context) const {
    for (const uint64_t index : samples)
      read(index, nullptr, std::exchange(out, out + bytes), context);
  }

  virtual uint64_t count_frames(uint64_t /*index*/) const { return 1; }
  virtual Frame view_frame(uint64_t index, uint64_t /*number*/, ReadContext& context) const {
    return {view(index, context)};
  }

  // Asks for the sample's bytes, long before they are read; see engine/read_ahead.h.
  virtual void read_ahead(uint64_t /*index*/, ReadContext& /*context*/) const {}
  virtual void read_part_ahead(uint64_t index, const Box& /*part*/, ReadContext& context) const {
    read_ahead(index, context);
  }

  // Hints that this sample will soon be read. Waiting for a small sample, from memory or from the
  // system, costs more than all else, and several can be waited for at once. It never fails.
  virtual void prefetch(uint64_t /*index*/, ReadContext& /*context*/) const {}
};

using ColumnReaderPtr = std::shared_ptr<const ColumnReader>;

}  // namespace turboloader
