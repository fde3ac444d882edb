#include "formats/arrays/file_grid.h"

#include <algorithm>

namespace turboloader {
namespace {

// Calls `use(offset, depth, out)` for the reads that the innermost `depth` loops of a copy take.
// Runs that lie close are read together, gaps and all: a call to the system costs as much as
// copying some kilobytes.
template <class Use>
void each_read(uint64_t offset, const StridedCopy& copy, size_t depth, uint64_t out,
               const Use& use) {
  constexpr uint64_t kCallBytes = 4096;
  constexpr uint64_t kMostBytes = uint64_t{8} << 20;
  const uint64_t reach = copy.reach(depth);
  const uint64_t wanted = copy.bytes(depth);
  if (depth == 0 ||
      (reach <= kMostBytes && reach <= wanted + wanted / copy.bytes(0) * kCallBytes)) {
    use(offset, depth, out);
    return;
  }
  const StridedCopy::Loop& outer = copy.loop(depth);
  for (uint64_t i = 0; i < outer.count; ++i) {
    each_read(offset + i * outer.from, copy, depth - 1, out + i * outer.to, use);
  }
}

void read_strided(const File& file, uint64_t start, const StridedCopy& copy, uint8_t* out,
                  ReadContext& reading) {
  each_read(start, copy, copy.depth(), 0, [&](uint64_t offset, size_t depth, uint64_t to) {
    const auto reach = static_cast<size_t>(copy.reach(depth));
    uint8_t* span = depth == 0 ? out + to : reading.stored.reserve(reach);
    reading.read(file, offset, reach, span);
    if (depth > 0) copy.run(depth, span, out + to);
  });
}

}  // namespace

Access FileGrid::access_for(const Piece& piece) const {
  const bool is_most = 2 * piece.copy.bytes(piece.copy.depth()) > layout().chunk_bytes;
  return !chain_.empty() || is_most ? Access::kWhole : Access::kParts;
}

void FileGrid::scout_piece(const Piece& piece, ReadContext& reading) const {
  if (!chain_.empty() && reading.chunks->has({layout().id, piece.number})) return;
  const Access access = access_for(piece);
  if (const auto path = access == Access::kWhole ? path_of_chunk(piece.number) : std::nullopt) {
    reading.files.want(*path);
    return;
  }
  std::optional<File> own;
  const std::optional<Extent> extent = find(piece.number, access, own, reading);
  if (!extent || (!chain_.empty() && extent->size > reading.max_stored_bytes())) return;
  if (chain_.empty()) {
    want_values(*extent, piece, reading);
  } else {
    reading.files.want(*extent->file, extent->offset, extent->size);
  }
}

void FileGrid::want_values(const Extent& extent, const Piece& piece, ReadContext& reading) const {
  const File& file = *extent.file;
  // A request for each label would cost as much as that for its image. So tiny values in a small
  // array come in blocks, which stay.
  constexpr uint64_t kTinyBytes = 1024;
  constexpr uint64_t kSmallArrayBytes = uint64_t{64} << 20;
  constexpr uint64_t kBlock = uint64_t{256} << 10;
  const bool is_small =
      file.is_remote() && product(shape(), size_of(layout().dtype)) <= kSmallArrayBytes;
  piece.copy.follow_source();
  each_read(piece.offset, piece.copy, piece.copy.depth(), 0,
            [&](uint64_t offset, size_t depth, uint64_t) {
              const uint64_t reach = piece.copy.reach(depth);
              if (!is_small || reach >= kTinyBytes) {
                reading.files.want(file, extent.offset + offset, reach);
                return;
              }
              for (uint64_t at = offset - offset % kBlock;
                   at < std::min(offset + reach, extent.size); at += kBlock) {
                reading.files.want(file, extent.offset + at, std::min(kBlock, extent.size - at),
                                   true);
              }
            });
}

// Where there is nothing to decode, only the wanted bytes are read.
bool FileGrid::read_piece(const Piece& piece, ReadContext& reading) const {
  if (!chain_.empty()) return Grid::read_piece(piece, reading);
  return at_place(
      [&] { return describe(piece.number); },
      [&] {
        std::optional<File> own;
        const std::optional<Extent> extent = find(piece.number, access_for(piece), own, reading);
        if (!extent) return false;
        if (extent->size != layout().chunk_bytes) {
          throw DataError("expected " + std::to_string(layout().chunk_bytes) + " bytes, found " +
                          std::to_string(extent->size));
        }
        const remote::Link::Holding holding(reading.files.link());
        if (extent->file->is_remote()) {  // As a scout would, in case none has.
          want_values(*extent, piece, reading);
          reading.files.link().start(/*is_urgent=*/piece.copy.depth() == 0);
        }
        piece.copy.follow_source();
        read_strided(*extent->file, extent->offset + piece.offset, piece.copy, piece.out, reading);
        return true;
      });
}

bool FileGrid::decode(uint64_t number, const std::function<uint8_t*()>& room,
                      ReadContext& reading) const {
  return at_place([&] { return describe(number); },
                  [&] {
                    std::optional<File> own;
                    const std::optional<Extent> extent = find(number, Access::kWhole, own, reading);
                    if (!extent) return false;
                    const auto bytes = static_cast<size_t>(layout().chunk_bytes);
                    if (extent->size > Chain::stored_limit(bytes)) {
                      throw DataError("its length of " + std::to_string(extent->size) +
                                      " bytes is absurd for " + std::to_string(bytes) +
                                      " bytes of data");
                    }
                    const auto size = static_cast<size_t>(extent->size);
                    uint8_t* stored = reading.stored.reserve(size);
                    reading.read(*extent->file, extent->offset, size, stored);
                    chain_.decode(as_bytes(stored, size), extent->skipped_codecs, {room(), bytes},
                                  reading.between_codecs);
                    return true;
                  });
}

const TableGrid::Entry* TableGrid::entry(uint64_t number) const {
  if (number < table_.size() && table_[number].number == number) return &table_[number];
  const auto found = std::partition_point(table_.begin(), table_.end(),
                                          [&](const Entry& each) { return each.number < number; });
  return found != table_.end() && found->number == number ? &*found : nullptr;
}

std::optional<FileGrid::Extent> TableGrid::find(uint64_t number, Access /*access*/,
                                                std::optional<File>& /*own*/,
                                                ReadContext& reading) const {
  const Entry* found = entry(number);
  if (found == nullptr) return std::nullopt;
  return Extent{&reading.files.get(file_), found->offset, found->size,
                static_cast<uint32_t>(found->skipped_codecs)};
}

std::string TableGrid::describe(uint64_t number) const {
  const std::string what =
      layout().chunk_shape == shape() ? "the array" : "chunk " + to_string(position_of(number));
  return what + " at byte " + std::to_string(entry(number)->offset);
}

}  // namespace turboloader
