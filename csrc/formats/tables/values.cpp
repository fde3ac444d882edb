#include "formats/tables/values.h"

#include <array>

namespace turboloader {

RowGroupReader::RowGroupReader(const std::vector<uint64_t>& rows, uint64_t id,
                               ChunkCache::Decode decode)
    : groups_(rows.size()), id_(id), decode_(std::move(decode)) {
  for (const uint64_t count : rows) rows_.add(count);
}

ArrayView RowGroupReader::view(uint64_t index, ReadContext& context) const {
  using Bounds = std::array<uint64_t, 2>;
  const auto [number, row] = rows_.find(index);
  const Chunk& group = context.recent_chunks.get(*context.chunks, {id_, number, groups_}, decode_);
  context.charge(kDecode);
  if (row >= group.size() / sizeof(Bounds)) throw DataError("its row group has too few rows");
  const auto [begin, end] = load<Bounds>(group.data() + row * sizeof(Bounds));
  if (begin > end || end > group.size()) throw DataError("it is null");
  return ArrayView::of(as_bytes(group.data() + begin, static_cast<size_t>(end - begin)));
}

}  // namespace turboloader
