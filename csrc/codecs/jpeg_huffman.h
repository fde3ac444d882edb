// Huffman decoding of sequential JPEG, which is most of the time that loading a photo takes.
//
// Each symbol's place depends on the length of the one before, so the speed is set by the latency
// of a chain: shift, look up, shift. This decoder shortens it in three ways. Byte stuffing is
// removed ahead, so that refilling needs no branch. One look-up covers a symbol's code and its
// value's bits, and often a second symbol. And blocks outside the crop are only stepped over.
//
// It takes well-formed streams only. At anything else it gives up, and libjpeg starts again.
#pragma once

#include <array>
#include <cstdint>

#include "base/bytes.h"

namespace turboloader::jpeg {

// A table as a file gives it, already checked to be a prefix code.
struct HuffmanSpec {
  const uint8_t* counts;   // counts[n] codes are n bits long, for n from 1 to 16.
  const uint8_t* symbols;  // In the order of their codes.
};

class HuffmanTable {
 public:
  static constexpr int kIndexBits = 10;
  static constexpr uint8_t kEndOfBlock = 64;  // As an advance: past the end from anywhere.
  static constexpr uint8_t kUnknown = 255;    // As an advance: the code is long, or there is none.

  // The next symbol; or a short *lead* symbol, and the one after it.
  struct Entry {
    uint8_t bits;          // Of both, with their values.
    uint8_t advance;       // Through the block's coefficients, by both.
    uint8_t lead_bits;     // 0: there is no lead.
    uint8_t lead_advance;  // Without a lead, `advance`: its zero is stored and then overwritten.
    int16_t lead_value;
    uint16_t value_mask;  // The last symbol's value is in these of the bits.
  };

  HuffmanTable(const HuffmanSpec& spec, bool is_ac);

  // `bits` holds the stream from its top bit down.
  const Entry& look_up(uint64_t bits) const { return entries_[bits >> (64 - kIndexBits)]; }

  // For a code that is longer than the index. kUnknown here means that the stream is damaged.
  Entry search(uint64_t bits) const;

 private:
  Entry single(int length, uint8_t symbol) const;
  void add_pairs();

  HuffmanSpec spec_;
  bool is_ac_;
  uint32_t first_long_code_ = 0;
  int first_long_symbol_ = 0;
  std::array<Entry, 1 << kIndexBits> entries_;
};

// The blocks of one scan, in order.
class HuffmanScan {
 public:
  // `data` is the entropy-coded segment without the marker that ends it.
  explicit HuffmanScan(Bytes data);

  // Reads a block into `coefficients`, which are zero, or steps over it if they are null.
  // `dc_value` is the component's running DC value. Does nothing once failed.
  void read_block(const HuffmanTable& dc, const HuffmanTable& ac, uint16_t& dc_value,
                  int16_t* coefficients);

  // What was read cannot be trusted: the stream is damaged, or has markers in it.
  bool failed() const { return failed_; }

 private:
  struct BitReader {
    const uint8_t* next = nullptr;
    uint64_t bits = 0;  // From the top down.
    unsigned count = 0;

    void refill();
    void consume(unsigned number);
    int16_t value(const HuffmanTable::Entry& entry) const;
  };

  template <bool kKeep>
  bool read(const HuffmanTable& dc, const HuffmanTable& ac, uint16_t& dc_value,
            int16_t* coefficients);

  Scratch unstuffed_;
  const uint8_t* end_ = nullptr;
  BitReader reader_;
  bool failed_ = false;
};

}  // namespace turboloader::jpeg
