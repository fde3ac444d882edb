#pragma once

#include "formats/arrays/file_grid.h"

namespace turboloader {

// A file holds a box of chunks, and an index that has each one's offset and length.
struct ZarrSharding {
  Shape chunks;  // Along each axis.
  bool index_at_start = false;
  bool big_endian = false;
  bool has_checksum = false;
};

// A file's path is `prefix` and then its position, with `separator` between the numbers.
struct ZarrKeys {
  std::string prefix;
  std::string separator;
  size_t rank = 0;  // The grid may have further axes, within an item.
  std::string metadata_path;

  std::string path_of(const Shape& file) const;
  // An absent file means fill values. Throws DataError if it is a link to nothing instead.
  void refuse_broken_link(const Shape& file) const;
};

// A ZarrGrid has a file for each chunk, or for each shard.
class ZarrGrid : public FileGrid {
 public:
  ZarrGrid(GridLayout layout, Chain chain, ZarrKeys keys, std::optional<ZarrSharding> sharding);

  bool is_local_and_native() const override { return !remote::is_remote(keys_.prefix); }

 private:
  struct Location {
    Shape file;      // This is the file's position in the grid.
    uint64_t entry;  // This is the entry in the shard's index.
  };

  Location locate(uint64_t number) const;
  std::optional<File> open(const Shape& file, Access access, ReadContext& context) const;
  std::optional<std::string> path_of_chunk(uint64_t number) const override;
  std::optional<Extent> find(uint64_t number, Access access, std::optional<File>& own,
                             ReadContext& context) const override;
  std::optional<Extent> find_in_shard(const ZarrSharding& sharding, const Location& location,
                                      ReadContext& context) const;
  std::string describe(uint64_t number) const override;

  ZarrKeys keys_;
  std::optional<ZarrSharding> sharding_;
};

}  // namespace turboloader
