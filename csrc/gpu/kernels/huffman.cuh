// This is the Huffman decoder for sequential JPEG. Each thread reads its own stream.
//
// The CPU has found the scan well-formed before it gets here. But an index can be forged, so no
// data can make this read or write out of bounds, or take more than 64 symbols for a block.
#pragma once

#include "gpu/kernels/work.cuh"

namespace turboloader::gpu {

// Lives in shared memory.
class HuffmanTable {
 public:
  static constexpr int kIndexBits = 10;

  // All the threads of a block call this together.
  static void build(const HuffmanCodes* codes, int count, HuffmanTable* tables) {
    in_block(count * 256,
             [&](int i) { tables[i / 256].symbols_[i % 256] = codes[i / 256].symbols[i % 256]; });
    in_block(count, [&](int i) { tables[i].count_codes(codes[i]); });
    __syncthreads();
    in_block(count << kIndexBits, [&](int i) {
      HuffmanTable& table = tables[i >> kIndexBits];
      const uint32_t index = i % (1 << kIndexBits);
      const uint32_t code = index << (16 - kIndexBits);
      table.entries_[index] =
          code < table.ends_[kIndexBits] ? table.search<1, kIndexBits>(code) : 0;
    });
    __syncthreads();
  }

  // Returns the next code's length times 256, plus its symbol. `bits` holds the stream from the top
  // down.
  uint32_t look_up(uint32_t bits) const {
    const uint32_t entry = entries_[bits >> (32 - kIndexBits)];
    return entry != 0 ? entry : search<kIndexBits + 1, 16>(bits >> 16);
  }

 private:
  void count_codes(const HuffmanCodes& codes) {
    uint32_t end = 0;
    for (int length = 1, first = 0; length <= 16; first += codes.counts[length++]) {
      offsets_[length] = first - static_cast<int>(end >> (16 - length));
      ends_[length] = end += codes.counts[length] << (16 - length);
    }
  }

  template <int kShortest, int kLongest>
  uint32_t search(uint32_t code) const {
    int length = kShortest;
    for (int each = kShortest; each < kLongest; ++each) length += code >= ends_[each] ? 1 : 0;
    return length << 8 | symbols_[(offsets_[length] + (code >> (16 - length))) & 255];
  }

  uint16_t entries_[1 << kIndexBits];  // 0 for a longer code.
  // These are where the codes of each length end, as 16 bits from the top down.
  uint32_t ends_[17];
  int offsets_[17];
  uint8_t symbols_[256];
};

// Holds two words of the stream, and has the third on its way.
class BitReader {
 public:
  BitReader(const uint8_t* data, int words, uint32_t position)
      : words_(reinterpret_cast<const uint32_t*>(data)),
        last_(words - 1),
        next_(position / 32),
        used_(position % 32),
        first_(in_order(load())),
        second_(in_order(load())),
        third_(load()) {}

  // The next 32 bits.
  uint32_t peek() const { return __funnelshift_l(second_, first_, used_); }

  // Fewer than 32.
  void consume(uint32_t count) {
    used_ += count;
    if (used_ < 32) return;
    used_ -= 32;
    first_ = second_;
    second_ = in_order(third_);
    third_ = load();
  }

  void finish_byte() { consume(-used_ % 8); }

 private:
  static uint32_t in_order(uint32_t word) { return __byte_perm(word, 0, 0x0123); }
  uint32_t load() { return words_[min(next_++, last_)]; }

  const uint32_t* words_;
  uint32_t last_;
  uint32_t next_;
  uint32_t used_;
  uint32_t first_;
  uint32_t second_;
  uint32_t third_;
};

struct Symbol {
  int zeros;  // So many zeros come before the value.
  int value;  // 0: there is none.
};

inline Symbol read_symbol(BitReader& reader, const HuffmanTable& table) {
  const uint32_t bits = reader.peek();
  const uint32_t entry = table.look_up(bits);
  const uint32_t length = entry >> 8;
  const uint32_t size = entry & 15;
  reader.consume(length + size);
  const uint32_t rest = bits << length;
  const auto value = static_cast<int>(__funnelshift_l(rest, 0, size));
  const bool is_positive = rest >> 31 != 0;
  return {static_cast<int>(entry >> 4 & 15), is_positive ? value : value + 1 - (1 << size)};
}

}  // namespace turboloader::gpu
