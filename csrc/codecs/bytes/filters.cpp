// The codecs that are a few lines each.

#include "codecs/bytes/byte_codec.h"
#include "kernels/crc32c.h"

namespace turboloader {
namespace {

// A control byte starts either up to 32 literals, or a copy from up to 8 KiB back.
Bytes decode_lzf(Bytes in, MutableBytes buffer, size_t /*item_bytes*/) {
  size_t used = 0;
  size_t made = 0;
  const auto next = [&]() -> size_t {
    if (used == in.size()) corrupt("lzf");
    return data_of(in)[used++];
  };
  while (used < in.size()) {
    const size_t control = next();
    if (control < 32) {
      const size_t length = control + 1;
      if (length > in.size() - used || length > buffer.size - made) corrupt("lzf");
      copy_bytes(in.data() + used, length, buffer.data + made);
      used += length;
      made += length;
      continue;
    }
    const size_t length = (control >> 5) + 2 + (control >> 5 == 7 ? next() : 0);
    const size_t distance = ((control & 31) << 8 | next()) + 1;
    if (distance > made || length > buffer.size - made) corrupt("lzf");
    for (const size_t end = made + length; made < end; ++made) {
      buffer.data[made] = buffer.data[made - distance];
    }
  }
  return buffer.first(made);
}

// With a constant for `item_bytes`, the compiler turns this into SIMD interleaving.
template <class Size>
void interleave(const uint8_t* __restrict planes, size_t items, Size item_bytes,
                uint8_t* __restrict out) {
  for (size_t item = 0; item < items; ++item) {
    for (size_t byte = 0; byte < item_bytes; ++byte) {
      out[item * item_bytes + byte] = planes[byte * items + item];
    }
  }
}

// All first bytes, then all second bytes, and so on. What is less than an item stays at the end.
Bytes decode_shuffle(Bytes in, MutableBytes buffer, size_t item_bytes) {
  if (item_bytes <= 1) return in;
  if (in.size() > buffer.size) corrupt("shuffled");
  const size_t items = in.size() / item_bytes;
  const auto with = [&](auto size) { interleave(data_of(in), items, size, buffer.data); };
  if (item_bytes == 2) {
    with(std::integral_constant<size_t, 2>());
  } else if (item_bytes == 4) {
    with(std::integral_constant<size_t, 4>());
  } else if (item_bytes == 8) {
    with(std::integral_constant<size_t, 8>());
  } else {
    with(item_bytes);
  }
  const size_t whole = items * item_bytes;
  copy_bytes(in.data() + whole, in.size() - whole, buffer.data + whole);
  return buffer.first(in.size());
}

// HDF5's variant: big-endian words, and sums in ones' complement.
uint32_t fletcher32(Bytes bytes) {
  const auto fold = [](uint64_t sum) { return sum == 0 ? 0 : (sum - 1) % 65535 + 1; };
  uint64_t low = 0;
  uint64_t high = 0;
  while (!bytes.empty()) {
    const Bytes part = bytes.substr(0, size_t{1} << 20);  // Too short for the sums to overflow.
    const uint8_t* data = data_of(part);
    for (size_t i = 0; i + 1 < part.size(); i += 2) high += low += data[i] << 8 | data[i + 1];
    if (part.size() % 2 == 1) high += low += data[part.size() - 1] << 8;
    low = fold(low);
    high = fold(high);
    bytes.remove_prefix(part.size());
  }
  return static_cast<uint32_t>(high << 16 | low);
}

template <class Matches>
Bytes without_checksum(const char* name, Bytes in, const Matches& matches) {
  if (in.size() >= 4) {
    const Bytes data = in.substr(0, in.size() - 4);
    if (matches(data, load<uint32_t>(data_of(in) + data.size()))) return data;
  }
  throw DataError(std::string("its ") + name + " checksum does not match");
}

Bytes decode_fletcher32(Bytes in, MutableBytes /*buffer*/, size_t /*item_bytes*/) {
  return without_checksum("fletcher32", in, [](Bytes data, uint32_t stored) {
    const uint32_t sum = fletcher32(data);
    // Before 1.6.3, HDF5 swapped the bytes of each half.
    return stored == sum || stored == ((sum & 0x00ff00ff) << 8 | (sum >> 8 & 0x00ff00ff));
  });
}

Bytes decode_crc32c(Bytes in, MutableBytes /*buffer*/, size_t /*item_bytes*/) {
  return without_checksum("crc32c", in,
                          [](Bytes data, uint32_t stored) { return stored == crc32c(data); });
}

}  // namespace

extern const ByteCodec kLzfCodec{"lzf", decode_lzf, nullptr};
extern const ByteCodec kShuffleCodec{"shuffle", decode_shuffle, nullptr};
extern const ByteCodec kFletcher32Codec{"fletcher32", decode_fletcher32, nullptr};
extern const ByteCodec kCrc32cCodec{"crc32c", decode_crc32c, nullptr};

}  // namespace turboloader
