#include "formats/byte_ranges.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "base/error.h"
#include "codecs/bytes/chain.h"

namespace turboloader {
namespace {

uint64_t size_of(const ByteRange& range) { return range.bounds[1] - range.bounds[0]; }

const ByteCodec* codec_named(const std::string& name) {
  for (const ByteCodec* codec : byte_codecs()) {
    if (name == codec->name) return codec;
  }
  throw std::invalid_argument("this build has no codec named " + name);
}

// The table does not say how large a value is once decoded, and a codec fails alike on damage and
// on a buffer that is too small. So the buffer grows until the value fits or the limit is reached.
Bytes decompress(const ByteCodec& codec, Bytes stored, ReadContext& context) {
  constexpr uint64_t kGrowth = 8;
  constexpr uint64_t kLeastBytes = uint64_t{64} << 10;
  const uint64_t limit = std::min<uint64_t>(context.max_bytes, PTRDIFF_MAX / kGrowth);
  for (uint64_t guess = std::max(kGrowth * stored.size(), kLeastBytes);; guess *= kGrowth) {
    const auto size = static_cast<size_t>(std::min(guess, limit));
    try {
      return codec.decode(stored, {context.chunk.reserve(size), size}, /*item_bytes=*/1);
    } catch (const DataError& error) {
      if (size < limit) continue;
      throw DataError(std::string(error.what()) + ", or decodes to more than " +
                      std::to_string(limit) + " bytes; raise max_sample_bytes if the size is real");
    }
  }
}

}  // namespace

ByteRangeReader::ByteRangeReader(std::vector<FileRef> files,
                                 const std::vector<std::optional<std::string>>& codecs,
                                 std::vector<ByteRange> ranges)
    : files_(std::move(files)), ranges_(std::move(ranges)) {
  for (const auto& name : codecs) codecs_.push_back(name ? codec_named(*name) : nullptr);
  for (const ByteRange& range : ranges_) {
    if (range.file >= files_.size() || range.codec >= codecs_.size()) {
      throw std::invalid_argument("a byte range names a file or a codec that is not listed");
    }
  }
}

ArrayView ByteRangeReader::view(uint64_t index, ReadContext& context) const {
  const ByteRange& range = ranges_.at(index);
  const Bytes stored = stored_bytes(range, context);
  const ByteCodec* codec = codecs_[range.codec];
  if (codec == nullptr) return ArrayView::of(stored);
  const Bytes decoded = decompress(*codec, stored, context);
  context.charge(kDecode);
  return ArrayView::of(decoded);
}

Bytes ByteRangeReader::stored_bytes(const ByteRange& range, ReadContext& context) const {
  const size_t size = checked_size("value", size_of(range), context.max_stored_bytes());
  const FileRef& file = files_[range.file];
  if (const auto held = context.small_reads.find(file, range.bounds[0], size)) return *held;
  return size == 0 ? Bytes("") : context.fetch(context.files.get(file), range.bounds[0], size);
}

void ByteRangeReader::read_ahead(uint64_t index, ReadContext& context) const {
  const ByteRange& range = ranges_.at(index);
  const uint64_t size = size_of(range);
  if (size == 0 || size > context.max_stored_bytes()) return;
  context.files.want(context.files.get(files_[range.file]), range.bounds[0], size);
}

void ByteRangeReader::prefetch(uint64_t index, ReadContext& context) const {
  const ByteRange& range = ranges_.at(index);
  context.small_reads.want(files_[range.file], range.bounds.data());
}

}  // namespace turboloader
