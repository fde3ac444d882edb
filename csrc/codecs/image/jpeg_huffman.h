// Huffman decoding of sequential JPEG, which is most of the time that loading a photo takes.
//
// Each symbol's place depends on the length of the one before, so the speed is set by the latency
// of a chain: shift, look up, shift. This decoder shortens it in two ways. Byte stuffing is removed
// ahead, so that refilling needs no branch. And one look-up covers a symbol's code and its value's
// bits, and often a second symbol.
#pragma once

#include <array>
#include <cstdint>

#include "base/bytes.h"

namespace turboloader::jpeg {

// A HuffmanSpec is a table as a file gives it. Only a valid one may be used for decoding.
struct HuffmanSpec {
  const uint8_t* counts;   // counts[n] codes are n bits long, for n from 1 to 16.
  const uint8_t* symbols;  // They are in the order of their codes.

  size_t codes() const;
  // Returns whether there is a table, and libjpeg would take it.
  bool is_valid(bool is_ac) const;
};

class HuffmanTable {
 public:
  static constexpr int kIndexBits = 10;
  static constexpr uint8_t kEndOfBlock = 64;  // This advance goes past the end from anywhere.
  static constexpr uint8_t kUnknown = 255;    // This advance means that the index is too short.

  // The next symbol; or a short *lead* symbol, and the one after it.
  struct Entry {
    uint8_t bits;          // This counts both symbols and their values.
    uint8_t advance;       // Both advance so far through the coefficients.
    uint8_t lead_advance;  // It is 1 without a lead, which stores a harmless zero.
    int8_t lead_value;
    uint16_t value_mask;  // The last symbol's value is in these of the bits,
    int16_t value_bias;   // plus this. The index holds the first of them, which gives the sign.

    [[gnu::always_inline]] int16_t value(uint64_t stream) const {
      return static_cast<int16_t>((stream >> (-bits & 63) & value_mask) + value_bias);
    }
  };

  HuffmanTable(const HuffmanSpec& spec, bool is_ac);

  const HuffmanSpec& spec() const { return spec_; }

  // `bits` holds the stream from its top bit down.
  const Entry& look_up(uint64_t bits) const { return entries_[bits >> (64 - kIndexBits)]; }

  // The next symbol alone, however long. kUnknown here means that the stream is damaged.
  Entry search(uint64_t bits) const;

  // Returns the value of the next symbol, in a table for DC values.
  int16_t first_value(uint64_t bits) const {
    const Entry& entry = look_up(bits);
    return entry.advance != kUnknown ? entry.value(bits) : search(bits).value(bits);
  }

 private:
  Entry single(int length, uint8_t symbol, bool is_positive) const;
  void add_pairs();

  HuffmanSpec spec_;
  bool is_ac_;
  // These are where the codes of each length end, as 16 bits from the top down.
  std::array<int32_t, 17> ends_{};
  std::array<int, 17> symbol_offsets_{};
  std::array<Entry, 1 << kIndexBits> entries_;
};

// Data is followed by so many zeros, which cover one block and what a reader reads ahead.
constexpr size_t kBlockPadding = 320;

// A BitReader reads up to 16 bytes ahead of its position.
class BitReader {
 public:
  BitReader() = default;
  BitReader(const uint8_t* data, size_t position) : next_(data + position / 8) {
    refill();
    consume(position % 8);
  }

  size_t position(const uint8_t* data) const { return (next_ - data) * 8 - count_; }

  // Returns the next bits from the top down. There are 56 after a refill, and after any one symbol
  // there are still enough for a lookup.
  uint64_t peek() const { return bits_; }

  // Refills, and returns the bits from before that, so that a look-up need not wait for the load.
  // They must be enough for it.
  uint64_t peek_ahead() {
    const uint64_t bits = bits_;
    refill();
    return bits;
  }

  // Loading more than is counted does no harm: it is loaded again.
  void refill() {
    bits_ |= __builtin_bswap64(load<uint64_t>(next_)) >> count_;
    next_ += (count_ ^ 63) >> 3;
    count_ |= 56;
  }

  void consume(unsigned number) {
    bits_ <<= number;
    count_ -= number;
  }

 private:
  const uint8_t* next_ = nullptr;
  uint64_t bits_ = 0;
  unsigned count_ = 0;
};

// A store whose address takes a look-up holds up the loads behind it, and so another block's turn.
// Coefficients are therefore kept in the stream's order, and rearranged afterwards.
enum class Keep : uint8_t { kNothing, kInOrder };

// Reads one block a step at a time, so that several can take turns. It is small, to be kept in
// registers. A block is at most 64 symbols of 31 bits, whatever the data.
template <Keep kKeep>
struct BlockReader {
  static constexpr size_t kLast = 63;
  static constexpr size_t kDamaged = 255;

  BitReader reader;
  const HuffmanTable* ac = nullptr;
  int16_t* coefficients = nullptr;  // They must all be zero at first.
  size_t n = 0;                     // The last that was read.

  bool is_damaged() const { return n == kDamaged; }

  // Reads the DC value. False if the stream is damaged.
  [[gnu::always_inline]] bool begin(const HuffmanTable& dc, uint16_t& dc_value) {
    HuffmanTable::Entry entry = dc.look_up(reader.peek_ahead());
    if (entry.advance == HuffmanTable::kUnknown) entry = dc.search(reader.peek());
    dc_value += entry.value(reader.peek());
    store(0, static_cast<int16_t>(dc_value));
    reader.consume(entry.bits);
    n = entry.advance == HuffmanTable::kUnknown ? kDamaged : 0;
    return n == 0;
  }

  // Returns false once the block has ended, or if the stream is damaged.
  [[gnu::always_inline]] bool step() {
    const HuffmanTable::Entry& entry = ac->look_up(reader.peek_ahead());
    if (__builtin_expect(static_cast<long>(n + entry.advance < kLast), 1) != 0) {
      take(entry);
      return true;
    }
    const bool ends = entry.advance >= HuffmanTable::kEndOfBlock;
    if (ends && n + entry.lead_advance < kLast) {
      store(n + entry.lead_advance, entry.lead_value);
      reader.consume(entry.bits);
      return false;
    }
    if (n + entry.advance == kLast) {
      take(entry);
      return false;
    }
    return step_with_care();
  }

 private:
  // The code is long; or the lead fills the block, and what follows it belongs to the next.
  [[gnu::always_inline]] bool step_with_care() {
    const HuffmanTable::Entry entry = ac->search(reader.peek());
    if (n + entry.advance <= kLast) {
      take(entry);
      return n != kLast;
    }
    reader.consume(entry.bits);
    if (entry.advance != HuffmanTable::kEndOfBlock) n = kDamaged;
    return false;
  }

  [[gnu::always_inline]] void take(const HuffmanTable::Entry& entry) {
    const size_t lead = n + entry.lead_advance;
    const unsigned bits = entry.bits;
    const int16_t last = entry.value(reader.peek());
    n += entry.advance;
    store(lead, entry.lead_value);
    store(n, last);
    reader.consume(bits);
  }

  [[gnu::always_inline]] void store(size_t at, int16_t value) const {
    if constexpr (kKeep == Keep::kInOrder) coefficients[at] = value;
  }
};

}  // namespace turboloader::jpeg
