#include "codecs/image/jpeg_huffman.h"

#include <algorithm>
#include <numeric>

namespace turboloader::jpeg {
namespace {

using Entry = HuffmanTable::Entry;

constexpr Entry kUnknownEntry{0, HuffmanTable::kUnknown, HuffmanTable::kUnknown, 0, 0, 0};

}  // namespace

size_t HuffmanSpec::codes() const { return std::accumulate(counts + 1, counts + 17, size_t{0}); }

// No code may be all ones, and a DC value has at most 15 bits.
bool HuffmanSpec::is_valid(bool is_ac) const {
  if (counts == nullptr) return false;
  uint32_t end = 0;
  for (int length = 1; length <= 16; ++length) end += counts[length] << (16 - length);
  const auto is_size = [](uint8_t size) { return size < 16; };
  return end < 1 << 16 && (is_ac || std::all_of(symbols, symbols + codes(), is_size));
}

Entry HuffmanTable::single(int length, uint8_t symbol, bool is_positive) const {
  constexpr uint8_t kSixteenZeros = 0xf0;
  const int size = symbol & 15;
  const bool ends = is_ac_ && size == 0 && symbol != kSixteenZeros;
  const auto advance = static_cast<uint8_t>(ends ? kEndOfBlock : (symbol >> 4) + 1);
  const auto mask = static_cast<uint16_t>((1 << size) - 1);
  return {static_cast<uint8_t>(length + size),
          advance,
          1,
          0,
          mask,
          static_cast<int16_t>((static_cast<int>(is_positive) - 1) * mask)};
}

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): every entry is filled below.
HuffmanTable::HuffmanTable(const HuffmanSpec& spec, bool is_ac) : spec_(spec), is_ac_(is_ac) {
  // Codes count upwards, so their entries lie side by side.
  Entry* next = entries_.data();
  int first = 0;
  for (int length = 1; length <= 16; first += spec.counts[length++]) {
    symbol_offsets_[length] = first - (ends_[length - 1] >> (16 - length));
    ends_[length] = ends_[length - 1] + (spec.counts[length] << (16 - length));
    for (int i = 0; length < kIndexBits && i < spec.counts[length]; ++i) {
      for (const bool is_positive : {false, true}) {
        next = std::fill_n(next, 1 << (kIndexBits - length - 1),
                           single(length, spec.symbols[first + i], is_positive));
      }
    }
  }
  std::fill(next, entries_.data() + entries_.size(), kUnknownEntry);
  if (is_ac) add_pairs();
}

void HuffmanTable::add_pairs() {
  const auto singles = entries_;
  for (unsigned index = 0; index < singles.size();) {
    const Entry& lead = singles[index];
    const int rest = kIndexBits - lead.bits;
    if (rest <= 0 || lead.advance >= kEndOfBlock || lead.value_mask > INT8_MAX) {
      ++index;
      continue;
    }
    const auto value = static_cast<int8_t>((index >> rest & lead.value_mask) + lead.value_bias);
    // The second symbol's code and sign must lie within the index, but the rest of its value need
    // not. Such short codes come first.
    const unsigned known = ends_[rest - 1] >> (16 - rest);
    for (unsigned i = 0; i < 1U << rest; ++i, ++index) {
      const Entry& last = singles[i << lead.bits];
      if (i >= known && (last.value_mask != 0 || last.bits != rest)) continue;
      entries_[index] = {static_cast<uint8_t>(lead.bits + last.bits),
                         static_cast<uint8_t>(lead.advance + last.advance),
                         lead.advance,
                         value,
                         last.value_mask,
                         last.value_bias};
    }
  }
}

Entry HuffmanTable::search(uint64_t bits) const {
  const auto code = static_cast<int32_t>(bits >> 48);
  int length = 1;
#pragma GCC unroll 1  // Unrolled, it would not become vector code.
  for (int each = 1; each <= 16; ++each) length += code >= ends_[each] ? 1 : 0;
  if (length > 16) return kUnknownEntry;
  const uint8_t symbol = spec_.symbols[symbol_offsets_[length] + (code >> (16 - length))];
  return single(length, symbol, (bits << length >> 63) != 0);
}

}  // namespace turboloader::jpeg
