#include "formats/file_grid.h"

#include <algorithm>

namespace turboloader {
namespace {

// Carries out the innermost `depth` loops of a copy from a file. Runs that lie close are read
// together, gaps and all: a call to the system costs as much as copying some kilobytes.
void read_strided(const File& file, uint64_t offset, const StridedCopy& copy, size_t depth,
                  uint8_t* out, Reading& reading) {
  constexpr uint64_t kCallBytes = 4096;
  constexpr uint64_t kMostBytes = uint64_t{8} << 20;
  const uint64_t reach = copy.reach(depth);
  if (depth == 0) {
    reading.read(file, offset, static_cast<size_t>(reach), out);
    return;
  }
  const StridedCopy::Loop& outer = copy.loop(depth);
  const uint64_t wanted = copy.bytes(depth);
  if (reach <= kMostBytes && reach <= wanted + wanted / copy.bytes(0) * kCallBytes) {
    uint8_t* span = reading.stored.reserve(static_cast<size_t>(reach));
    reading.read(file, offset, static_cast<size_t>(reach), span);
    copy.run(depth, span, out);
    return;
  }
  for (uint64_t i = 0; i < outer.count; ++i) {
    read_strided(file, offset + i * outer.from, copy, depth - 1, out + i * outer.to, reading);
  }
}

}  // namespace

// Where there is nothing to decode, only the wanted bytes are read.
bool FileGrid::read_piece(const Piece& piece, Reading& reading) const {
  if (!chain_.empty()) return Grid::read_piece(piece, reading);
  return at_place([&] { return describe(piece.number); },
                  [&] {
                    std::optional<File> own;
                    const std::optional<Extent> extent = find(piece.number, own, reading);
                    if (!extent) return false;
                    if (extent->size != layout().chunk_bytes) {
                      throw DataError("expected " + std::to_string(layout().chunk_bytes) +
                                      " bytes, found " + std::to_string(extent->size));
                    }
                    piece.copy.follow_source();
                    read_strided(*extent->file, extent->offset + piece.offset, piece.copy,
                                 piece.copy.depth(), piece.out, reading);
                    return true;
                  });
}

bool FileGrid::decode(uint64_t number, const std::function<uint8_t*()>& room,
                      Reading& reading) const {
  return at_place([&] { return describe(number); },
                  [&] {
                    std::optional<File> own;
                    const std::optional<Extent> extent = find(number, own, reading);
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

std::optional<FileGrid::Extent> TableGrid::find(uint64_t number, std::optional<File>& /*own*/,
                                                Reading& reading) const {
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
