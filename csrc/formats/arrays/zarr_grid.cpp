#include "formats/arrays/zarr_grid.h"

#include "base/random.h"

namespace turboloader {
namespace {

constexpr size_t kEntryBytes = 16;

// Leaves the shard's version in `index`, and after it the entries.
void read_index(const File& shard, const ZarrSharding& sharding, Chunk& index,
                ReadContext& context) {
  const size_t entries = checked_size("shard's index", product(sharding.chunks, kEntryBytes),
                                      context.max_stored_bytes());
  const size_t size = entries + (sharding.has_checksum ? 4 : 0);
  if (size > shard.size()) {
    throw DataError("the shard is truncated: its " + std::to_string(shard.size()) +
                    " bytes cannot hold an index of " + std::to_string(size));
  }
  uint8_t* data = index.allocate(sizeof(FileVersion) + size);
  std::memcpy(data, &shard.version(), sizeof(FileVersion));
  data += sizeof(FileVersion);
  const uint64_t offset = sharding.index_at_start ? 0 : shard.size() - size;
  context.read(shard, offset, size, data);
  if (sharding.has_checksum) {
    at_place([&] { return "the shard's index at byte " + std::to_string(offset); },
             [&] { kCrc32cCodec.decode(as_bytes(data, size), {}, 0); });
  }
  if (sharding.big_endian) swap_byte_order(DType::kUint64, data, entries);
}

Bytes entries_of(const Chunk& index) {
  return as_bytes(index.data(), index.size())
      .substr(std::min<size_t>(sizeof(FileVersion), index.size()));
}

}  // namespace

std::string ZarrKeys::path_of(const Shape& file) const {
  std::string path = prefix;
  for (size_t axis = 0; axis < file.size(); ++axis) {
    path += (axis == 0 ? "" : separator) + std::to_string(file[axis]);
  }
  return path;
}

void ZarrKeys::refuse_broken_link(const Shape& file) const {
  const std::string path = path_of(file);
  if (!remote::is_remote(path) && has_broken_link(path)) {
    throw DataError("the chunk's file, or its folder, is a symbolic link to nothing");
  }
}

ZarrGrid::ZarrGrid(GridLayout layout, Chain chain, ZarrKeys keys,
                   std::optional<ZarrSharding> sharding)
    : FileGrid(std::move(layout), std::move(chain)),
      keys_(std::move(keys)),
      sharding_(std::move(sharding)) {
  if (keys_.rank > shape().size() ||
      (sharding_ && (sharding_->chunks.size() != keys_.rank || product(sharding_->chunks) == 0))) {
    throw std::invalid_argument("the array's shards do not fit its shape");
  }
}

ZarrGrid::Location ZarrGrid::locate(uint64_t number) const {
  Location location{position_of(number), 0};
  location.file.resize(keys_.rank);
  for (size_t axis = 0; sharding_ && axis < keys_.rank; ++axis) {
    const uint64_t chunks = sharding_->chunks[axis];
    location.entry = location.entry * chunks + location.file[axis] % chunks;
    location.file[axis] /= chunks;
  }
  return location;
}

std::optional<std::string> ZarrGrid::path_of_chunk(uint64_t number) const {
  return sharding_ ? std::nullopt : std::optional(keys_.path_of(locate(number).file));
}

std::optional<File> ZarrGrid::open(const Shape& file, Access access, ReadContext& context) const {
  if (auto opened = context.files.open_if_present(keys_.path_of(file), access)) return opened;
  if (!context.files.open_if_present(keys_.metadata_path, Access::kParts)) {
    throw DataError("the array has vanished since it was opened");
  }
  keys_.refuse_broken_link(file);
  return std::nullopt;
}

std::optional<FileGrid::Extent> ZarrGrid::find(uint64_t number, Access access,
                                               std::optional<File>& own,
                                               ReadContext& context) const {
  const Location location = locate(number);
  if (sharding_) return find_in_shard(*sharding_, location, context);
  own = open(location.file, access, context);
  if (!own) return std::nullopt;
  return Extent{&*own, 0, own->size()};
}

std::optional<FileGrid::Extent> ZarrGrid::find_in_shard(const ZarrSharding& sharding,
                                                        const Location& location,
                                                        ReadContext& context) const {
  Key id = Key{layout().id}.with(0);
  for (const uint64_t coordinate : location.file) id = id.with(coordinate);
  const auto get_file = [&]() -> const File* {
    if (const File* held = context.files.find(id.value)) return held;
    std::optional<File> opened = open(location.file, Access::kParts, context);
    return opened ? &context.files.keep(id.value, std::move(*opened)) : nullptr;
  };

  const auto read = [&](uint64_t /*number*/, Chunk& index) {
    if (const File* shard = get_file()) read_index(*shard, sharding, index, context);
  };

  const auto index = context.chunks->get({id.value, 0}, read);
  if (index->data() == nullptr) return std::nullopt;
  const uint8_t* entry = index->data() + sizeof(FileVersion) + location.entry * kEntryBytes;
  const Extent extent{get_file(), load<uint64_t>(entry), load<uint64_t>(entry + 8)};
  if (extent.file == nullptr) throw FileChanged(keys_.path_of(location.file), "it is gone");
  if (const FileVersion now = extent.file->version(); !(now == load<FileVersion>(index->data()))) {
    // The shard may only have been touched, and then its index is the same.
    const auto fresh = context.chunks->get({id.with(now.tag).value, 0}, read);
    if (entries_of(*fresh) != entries_of(*index)) {
      throw FileChanged(keys_.path_of(location.file), "its chunks have moved");
    }
  }
  if (extent.offset == UINT64_MAX && extent.size == UINT64_MAX) return std::nullopt;
  if (extent.offset > extent.file->size() || extent.size > extent.file->size() - extent.offset) {
    throw DataError("the shard is truncated, or its index is corrupt: that gives " +
                    std::to_string(extent.size) + " bytes at byte " +
                    std::to_string(extent.offset) + " of " + std::to_string(extent.file->size()));
  }
  return extent;
}

std::string ZarrGrid::describe(uint64_t number) const {
  const Location location = locate(number);
  const std::string path = remote::plain_url(keys_.path_of(location.file));
  return sharding_ ? "chunk " + std::to_string(location.entry) + " of " + path : "chunk " + path;
}

}  // namespace turboloader
