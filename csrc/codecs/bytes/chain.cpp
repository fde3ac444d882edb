#include "codecs/bytes/chain.h"

#include <algorithm>
#include <stdexcept>

namespace turboloader {

extern const ByteCodec kGzipCodec, kZstdCodec, kLz4Codec, kHdf5Lz4Codec, kBloscCodec;
extern const ByteCodec kLzfCodec, kShuffleCodec, kFletcher32Codec, kZipCodec;

const std::vector<const ByteCodec*>& byte_codecs() {
  static const auto& codecs = *new std::vector<const ByteCodec*>{
      &kZlibCodec,       &kGzipCodec,    &kLzfCodec, &kShuffleCodec,
      &kFletcher32Codec, &kCrc32cCodec,  &kZipCodec,
#ifdef TURBOLOADER_ZSTD
      &kZstdCodec,
#endif
#ifdef TURBOLOADER_LZ4
      &kLz4Codec,        &kHdf5Lz4Codec,
#endif
#ifdef TURBOLOADER_BLOSC
      &kBloscCodec,
#endif
  };
  return codecs;
}

void Chain::add(const std::string& name, size_t item_bytes) {
  const auto& codecs = byte_codecs();
  const auto found = std::find_if(codecs.begin(), codecs.end(),
                                  [&](const ByteCodec* codec) { return name == codec->name; });
  if (found == codecs.end() || stages_.size() == 32) {
    throw std::invalid_argument("cannot add the codec " + name);
  }
  stages_.push_back({*found, item_bytes});
}

void Chain::decode(Bytes stored, uint32_t skipped, MutableBytes out, Buffers& buffers) const {
  const auto between = static_cast<size_t>(stored_limit(out.size));
  size_t turn = 0;
  for (size_t k = stages_.size(); k-- > 0;) {
    if ((skipped >> k & 1) != 0) continue;
    const bool is_last = (~skipped & ((1U << k) - 1)) == 0;
    const MutableBytes buffer =
        is_last ? out : MutableBytes{buffers[turn].reserve(between), between};
    stored = stages_[k].codec->decode(stored, buffer, stages_[k].item_bytes);
    if (data_of(stored) == buffer.data) turn ^= 1;
  }
  if (stored.size() != out.size) {
    throw DataError("expected it to decode to " + std::to_string(out.size) + " bytes, found " +
                    std::to_string(stored.size()));
  }
  if (data_of(stored) != out.data) copy_bytes(stored.data(), out.size, out.data);
}

}  // namespace turboloader
