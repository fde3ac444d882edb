// Finds the scans of a progressive JPEG. It takes only a file that is complete and in order, so
// that libjpeg would neither warn of it nor estimate any coefficient.
#pragma once

#include <array>
#include <deque>
#include <optional>
#include <vector>

#include "codecs/image/jpeg_huffman.h"

namespace turboloader::jpeg {

// A SymbolTable decodes one Huffman code at a time.
class SymbolTable {
 public:
  struct Code {
    uint8_t length;  // It is 0 if the stream is damaged.
    uint8_t symbol;
  };

  explicit SymbolTable(const HuffmanSpec& spec);

  // `bits` holds the stream from its top bit down.
  Code look_up(uint64_t bits) const {
    const Code code = short_codes_[bits >> (64 - kIndexBits)];
    return __builtin_expect(code.length, 1) != 0 ? code : search(bits);
  }

 private:
  static constexpr int kIndexBits = 10;

  Code search(uint64_t bits) const;

  HuffmanSpec spec_;
  std::array<Code, 1 << kIndexBits> short_codes_{};
};

struct ProgressiveScan {
  struct Part {
    int component;
    const SymbolTable* table;  // A scan that refines DC values has none.
  };

  std::vector<Part> parts;
  int first;  // The scan holds the coefficients from `first` to `last`, in the stream's order.
  int last;
  int shift;  // It leaves out so many of their low bits.
  bool refines;
  size_t begin;  // These are positions in the data, in bits.
  size_t end;
};

struct Progression {
  // These are the tables for DC and then for AC, by their numbers. One that is missing is null.
  using Specs = std::array<std::array<HuffmanSpec, 4>, 2>;

  // `rest` begins at the first scan's marker. `ids` names the components, and `specs` has the
  // tables that came before.
  static std::optional<Progression> read(Bytes rest, const std::vector<int>& ids, Specs specs,
                                         Scratch& buffer);

  std::deque<SymbolTable> tables;
  std::vector<ProgressiveScan> scans;
  const uint8_t*
      data;  // It has all scans without their stuffing, and then enough zeros for a block.
};

}  // namespace turboloader::jpeg
