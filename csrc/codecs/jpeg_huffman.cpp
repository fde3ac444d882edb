#include "codecs/jpeg_huffman.h"

#include <algorithm>
#include <cstring>

namespace turboloader::jpeg {
namespace {

using Entry = HuffmanTable::Entry;

constexpr Entry kUnknownEntry{0, HuffmanTable::kUnknown, 0, HuffmanTable::kUnknown, 0, 0};
constexpr unsigned kLast = 63;

// A block is at most 64 symbols of 31 bits, and the reader runs up to 16 bytes ahead.
constexpr size_t kPadding = 320;

// Where the n-th coefficient of the stream lies in its block: a zigzag along the anti-diagonals.
constexpr auto kZigzag = [] {
  std::array<uint8_t, 64> order{};
  size_t n = 0;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int i = 0; i <= diagonal; ++i) {
      const int row = diagonal % 2 != 0 ? i : diagonal - i;
      const int column = diagonal - row;
      if (row < 8 && column < 8) order[n++] = static_cast<uint8_t>(row * 8 + column);
    }
  }
  return order;
}();

// A value whose first bit is zero is negative. Written so as to need no branch.
int16_t signed_value(unsigned raw, unsigned mask) {
  return static_cast<int16_t>(raw - (mask & (0U - static_cast<unsigned>(2 * raw < mask))));
}

}  // namespace

Entry HuffmanTable::single(int length, uint8_t symbol) const {
  constexpr uint8_t kSixteenZeros = 0xf0;
  const int size = symbol & 15;
  const bool ends = is_ac_ && size == 0 && symbol != kSixteenZeros;
  const auto advance = static_cast<uint8_t>(ends ? kEndOfBlock : (symbol >> 4) + 1);
  const auto mask = static_cast<uint16_t>((1 << size) - 1);
  return {static_cast<uint8_t>(length + size), advance, 0, advance, 0, mask};
}

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): every entry is filled below.
HuffmanTable::HuffmanTable(const HuffmanSpec& spec, bool is_ac) : spec_(spec), is_ac_(is_ac) {
  // Codes count upwards, so their entries lie side by side.
  Entry* next = entries_.data();
  for (int length = 1; length <= kIndexBits; ++length) {
    for (int i = 0; i < spec.counts[length]; ++i) {
      const Entry entry = single(length, spec.symbols[first_long_symbol_++]);
      next = std::fill_n(next, 1 << (kIndexBits - length), entry);
    }
  }
  first_long_code_ = static_cast<uint32_t>(next - entries_.data()) << 1;
  std::fill(next, entries_.data() + entries_.size(), kUnknownEntry);
  if (is_ac) add_pairs();
}

void HuffmanTable::add_pairs() {
  const auto singles = entries_;
  for (unsigned index = 0; index < singles.size(); ++index) {
    const Entry& lead = singles[index];
    const int rest = kIndexBits - lead.bits;
    if (rest <= 0 || lead.advance >= kEndOfBlock) continue;
    const Entry& last = singles[(index << lead.bits) % singles.size()];
    // Its code must lie within the index, but its value need not.
    const int code_bits = last.bits - (31 - __builtin_clz(last.value_mask + 1U));
    if (last.advance == kUnknown || code_bits > rest) continue;
    entries_[index] = {static_cast<uint8_t>(lead.bits + last.bits),
                       static_cast<uint8_t>(lead.advance + last.advance),
                       lead.bits,
                       lead.advance,
                       signed_value(index >> rest & lead.value_mask, lead.value_mask),
                       last.value_mask};
  }
}

Entry HuffmanTable::search(uint64_t bits) const {
  uint32_t first_code = first_long_code_;
  int first_symbol = first_long_symbol_;
  for (int length = kIndexBits + 1; length <= 16; ++length) {
    const uint32_t offset = static_cast<uint32_t>(bits >> (64 - length)) - first_code;
    if (offset < spec_.counts[length]) return single(length, spec_.symbols[first_symbol + offset]);
    first_code = (first_code + spec_.counts[length]) << 1;
    first_symbol += spec_.counts[length];
  }
  return kUnknownEntry;
}

// Tops up to at least 56 bits. Loading more than is counted does no harm: it is loaded again.
inline void HuffmanScan::BitReader::refill() {
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  uint64_t word = 0;
  std::memcpy(&word, next, sizeof word);
  bits |= __builtin_bswap64(word) >> count;
  next += (count ^ 63) >> 3;
  count |= 56;
}

inline void HuffmanScan::BitReader::consume(unsigned number) {
  bits <<= number;
  count -= number;
}

inline int16_t HuffmanScan::BitReader::value(const Entry& entry) const {
  const uint64_t rotated = bits << entry.bits | bits >> (-entry.bits & 63);
  return signed_value(static_cast<unsigned>(rotated) & entry.value_mask, entry.value_mask);
}

HuffmanScan::HuffmanScan(Bytes data) {
  uint8_t* out = unstuffed_.reserve(data.size() + kPadding);
  reader_.next = out;
  for (size_t at = data.find('\xff'); at != Bytes::npos; at = data.find('\xff')) {
    if (at + 1 == data.size() || data[at + 1] != 0) {
      failed_ = true;
      return;
    }
    out = std::copy_n(data_of(data), at + 1, out);
    data.remove_prefix(at + 2);
  }
  out = std::copy_n(data_of(data), data.size(), out);
  std::memset(out, 0, kPadding);
  end_ = out;
  reader_.refill();
}

// A symbol takes at most 31 bits, so enough are left for the next look-up, and that need not wait
// for the refill.
template <bool kKeep>
bool HuffmanScan::read(const HuffmanTable& dc, const HuffmanTable& ac, uint16_t& dc_value,
                       int16_t* coefficients) {
  BitReader reader = reader_;  // In registers.
  const auto store = [&](unsigned n, int16_t value) {
    if constexpr (kKeep) coefficients[kZigzag[n]] = value;
  };

  Entry first = dc.look_up(reader.bits);
  reader.refill();
  if (first.advance == HuffmanTable::kUnknown) first = dc.search(reader.bits);
  if (first.advance == HuffmanTable::kUnknown) return false;
  dc_value += reader.value(first);
  store(0, static_cast<int16_t>(dc_value));
  reader.consume(first.bits);

  for (unsigned n = 0; n != kLast;) {
    const Entry& entry = ac.look_up(reader.bits);
    reader.refill();
    if (__builtin_expect(static_cast<long>(n + entry.advance < kLast), 1) != 0) {
      store(n + entry.lead_advance, entry.lead_value);
      store(n + entry.advance, reader.value(entry));
      n += entry.advance;
      reader.consume(entry.bits);
      continue;
    }

    // The block is ending, or the code is long.
    const Entry last = entry.advance == HuffmanTable::kUnknown ? ac.search(reader.bits) : entry;
    if (last.lead_bits != 0) {
      if (n + last.lead_advance > kLast) return false;
      store(n + last.lead_advance, last.lead_value);
      if (n + last.lead_advance == kLast) {  // What follows it belongs to the next block.
        reader.consume(last.lead_bits);
        break;
      }
    }
    if (last.advance >= HuffmanTable::kEndOfBlock && last.advance != HuffmanTable::kUnknown) {
      reader.consume(last.bits);
      break;
    }
    n += last.advance;
    if (n > kLast) return false;
    store(n, reader.value(last));
    reader.consume(last.bits);
  }
  reader_ = reader;
  return (reader.next - end_) * 8 <= static_cast<ptrdiff_t>(reader.count);  // No padding was used.
}

void HuffmanScan::read_block(const HuffmanTable& dc, const HuffmanTable& ac, uint16_t& dc_value,
                             int16_t* coefficients) {
  if (failed_) return;
  failed_ = coefficients != nullptr ? !read<true>(dc, ac, dc_value, coefficients)
                                    : !read<false>(dc, ac, dc_value, nullptr);
}

}  // namespace turboloader::jpeg
