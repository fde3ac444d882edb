// Grids whose chunks we read from files and decode ourselves.
#pragma once

#include <vector>

#include "formats/arrays/grid.h"

namespace turboloader {

class FileGrid : public Grid {
 public:
  FileGrid(GridLayout layout, Chain chain) : Grid(std::move(layout)), chain_(std::move(chain)) {}

 protected:
  struct Extent {
    const File* file;
    uint64_t offset;
    uint64_t size;
    uint32_t skipped_codecs = 0;
  };

  // Returns nothing for a chunk that was never written. A file that is opened for this chunk alone
  // goes in `own`.
  virtual std::optional<Extent> find(uint64_t number, Access access, std::optional<File>& own,
                                     ReadContext& context) const = 0;
  // Returns the path of a chunk that is a file of its own.
  virtual std::optional<std::string> path_of_chunk(uint64_t /*number*/) const {
    return std::nullopt;
  }
  // Names a chunk for error messages.
  virtual std::string describe(uint64_t number) const = 0;

 private:
  bool read_overlap(const Overlap& overlap, ReadContext& context) const override;
  void read_overlap_ahead(const Overlap& overlap, ReadContext& context) const override;
  void want_values(const Extent& extent, const Overlap& overlap, ReadContext& context) const;
  Access access_for(const Overlap& overlap) const;
  bool decode(uint64_t number, const std::function<uint8_t*()>& allocate,
              ReadContext& context) const override;

  Chain chain_;
};

// A TableGrid has all its chunks in one file, at offsets that a table gives. It reads HDF5, and it
// reads .npy and raw files as a single chunk.
class TableGrid : public FileGrid {
 public:
  struct Entry {
    uint64_t number;
    uint64_t offset;
    uint64_t size;
    uint64_t skipped_codecs;
  };
  using ChunkTable = std::vector<Entry>;  // Sorted by number.

  TableGrid(GridLayout layout, Chain chain, FileRef file, ChunkTable table)
      : FileGrid(std::move(layout), std::move(chain)),
        file_(std::move(file)),
        table_(std::move(table)) {}

  bool is_local_and_native() const override { return !remote::is_remote(file_.path); }

 private:
  const Entry* entry(uint64_t number) const;
  std::optional<Extent> find(uint64_t number, Access access, std::optional<File>& own,
                             ReadContext& context) const override;
  std::string describe(uint64_t number) const override;

  FileRef file_;
  ChunkTable table_;
};

}  // namespace turboloader
