// Any bytes as a stored chunk, for lzf and each other codec whose code or framing is ours. Three
// bytes come first: the size of an item, and that of the chunk.
#include "codecs/bytes/chain.h"
#include "fuzzing.h"

namespace turboloader {

void fuzz(Bytes input) {
  const size_t item_bytes = take_byte(input) % 17;
  const size_t low = take_byte(input);
  std::vector<uint8_t> out((size_t{take_byte(input)} << 8 | low) + 1);
  const std::vector<uint8_t> stored(input.begin(), input.end());
  for (const ByteCodec* codec : byte_codecs()) {
    if (codec->name == Bytes("zstd") || codec->name == Bytes("blosc")) continue;
    for (const uint32_t skipped : {0, 1}) {
      Chain chain;
      chain.add("shuffle", item_bytes);
      chain.add(codec->name, item_bytes);
      Chain::Buffers buffers;
      accepts([&] {
        chain.decode(as_bytes(stored.data(), stored.size()), skipped, {out.data(), out.size()},
                     buffers);
      });
    }
  }
}

}  // namespace turboloader
