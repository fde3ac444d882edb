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
                  ReadContext& context) {
  each_read(start, copy, copy.depth(), 0, [&](uint64_t offset, size_t depth, uint64_t to) {
    const auto reach = static_cast<size_t>(copy.reach(depth));
    uint8_t* span = depth == 0 ? out + to : context.stored.reserve(reach);
    context.read(file, offset, reach, span);
    if (depth > 0) copy.run(depth, span, out + to);
  });
}

}  // namespace

Access FileGrid::access_for(const Overlap& overlap) const {
  const bool is_most = 2 * overlap.copy.bytes(overlap.copy.depth()) > layout().chunk_bytes;
  return !chain_.empty() || is_most ? Access::kWhole : Access::kParts;
}

void FileGrid::read_overlap_ahead(const Overlap& overlap, ReadContext& context) const {
  if (!chain_.empty() && context.chunks->has({layout().id, overlap.number})) return;
  const Access access = access_for(overlap);
  if (const auto path = access == Access::kWhole ? path_of_chunk(overlap.number) : std::nullopt) {
    context.files.want(*path);
    return;
  }
  std::optional<File> own;
  const std::optional<Extent> extent = find(overlap.number, access, own, context);
  if (!extent || (!chain_.empty() && extent->size > context.max_stored_bytes())) return;
  if (chain_.empty()) {
    want_values(*extent, overlap, context);
  } else {
    context.files.want(*extent->file, extent->offset, extent->size);
  }
}

void FileGrid::want_values(const Extent& extent, const Overlap& overlap,
                           ReadContext& context) const {
  const File& file = *extent.file;
  // A request for each label would cost as much as that for its image. So tiny values in a small
  // array come in blocks, which stay.
  constexpr uint64_t kTinyBytes = 1024;
  constexpr uint64_t kSmallArrayBytes = uint64_t{64} << 20;
  constexpr uint64_t kBlock = uint64_t{256} << 10;
  const bool is_small =
      file.is_remote() && product(shape(), size_of(layout().dtype)) <= kSmallArrayBytes;
  overlap.copy.follow_source();
  each_read(overlap.offset, overlap.copy, overlap.copy.depth(), 0,
            [&](uint64_t offset, size_t depth, uint64_t) {
              const uint64_t reach = overlap.copy.reach(depth);
              if (!is_small || reach >= kTinyBytes) {
                context.files.want(file, extent.offset + offset, reach);
                return;
              }
              for (uint64_t at = offset - offset % kBlock;
                   at < std::min(offset + reach, extent.size); at += kBlock) {
                context.files.want(file, extent.offset + at, std::min(kBlock, extent.size - at),
                                   true);
              }
            });
}

// Where there is nothing to decode, only the wanted bytes are read.
bool FileGrid::read_overlap(const Overlap& overlap, ReadContext& context) const {
  if (!chain_.empty()) return Grid::read_overlap(overlap, context);
  return at_place([&] { return describe(overlap.number); },
                  [&] {
                    std::optional<File> own;
                    const std::optional<Extent> extent =
                        find(overlap.number, access_for(overlap), own, context);
                    if (!extent) return false;
                    if (extent->size != layout().chunk_bytes) {
                      throw DataError("expected " + std::to_string(layout().chunk_bytes) +
                                      " bytes, found " + std::to_string(extent->size));
                    }
                    const remote::Session::Holding holding(context.files.session());
                    // Ask for the bytes now, in case read-ahead has not.
                    if (extent->file->is_remote()) {
                      want_values(*extent, overlap, context);
                      context.files.session().start({/*is_urgent=*/overlap.copy.depth() == 0});
                    }
                    overlap.copy.follow_source();
                    read_strided(*extent->file, extent->offset + overlap.offset, overlap.copy,
                                 overlap.out, context);
                    return true;
                  });
}

bool FileGrid::decode(uint64_t number, const std::function<uint8_t*()>& allocate,
                      ReadContext& context) const {
  return at_place(
      [&] { return describe(number); },
      [&] {
        std::optional<File> own;
        const std::optional<Extent> extent = find(number, Access::kWhole, own, context);
        if (!extent) return false;
        const auto bytes = static_cast<size_t>(layout().chunk_bytes);
        if (extent->size > Chain::stored_limit(bytes)) {
          throw DataError("its length of " + std::to_string(extent->size) +
                          " bytes is absurd for " + std::to_string(bytes) + " bytes of data");
        }
        const auto size = static_cast<size_t>(extent->size);
        const Bytes stored = context.fetch(*extent->file, extent->offset, size);
        chain_.decode(stored, extent->skipped_codecs, {allocate(), bytes}, context.between_codecs);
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
                                                ReadContext& context) const {
  const Entry* found = entry(number);
  if (found == nullptr) return std::nullopt;
  return Extent{&context.files.get(file_), found->offset, found->size,
                static_cast<uint32_t>(found->skipped_codecs)};
}

std::string TableGrid::describe(uint64_t number) const {
  const std::string what =
      layout().chunk_shape == shape() ? "the array" : "chunk " + to_string(position_of(number));
  return what + " at byte " + std::to_string(entry(number)->offset);
}

}  // namespace turboloader
