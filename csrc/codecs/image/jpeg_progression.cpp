#include "codecs/image/jpeg_progression.h"

#include <algorithm>
#include <cstring>

#include "kernels/kernels.h"

namespace turboloader::jpeg {
namespace {

constexpr uint8_t kHuffmanTables = 0xc4;
constexpr uint8_t kEndOfImage = 0xd9;
constexpr uint8_t kStartOfScan = 0xda;
constexpr size_t kMaxScans = 64;  // Encoders write about ten.
constexpr int kMaxShift = 13;

bool read_tables(Bytes segment, Progression::Specs& specs) {
  constexpr size_t kHead = 17;
  while (segment.size() >= kHead) {
    const HuffmanSpec spec{data_of(segment), data_of(segment) + kHead};
    const size_t kind = spec.counts[0] >> 4;
    const size_t number = spec.counts[0] & 15;
    const size_t count = spec.codes();
    if (kind > 1 || number > 3 || count > std::min<size_t>(256, segment.size() - kHead))
      return false;
    specs[kind][number] = spec;
    segment.remove_prefix(kHead + count);
  }
  return segment.empty();
}

// Follows how many low bits each coefficient still lacks.
class MissingBits {
 public:
  explicit MissingBits(size_t components) : bits_(64 * components, kAll) {}

  // Returns false unless the scan goes on where the last one of these coefficients stopped.
  bool take(const ProgressiveScan& scan, int component, int earlier_shift) {
    int* const own = &bits_[size_t{64} * component];
    const int expected = scan.refines ? earlier_shift : kAll;
    const bool follows = (scan.first == 0 || own[0] != kAll) &&
                         std::all_of(own + scan.first, own + scan.last + 1,
                                     [=](int bits) { return bits == expected; });
    std::fill(own + scan.first, own + scan.last + 1, scan.shift);
    return follows;
  }

  bool is_none() const {
    return std::all_of(bits_.begin(), bits_.end(), [](int bits) { return bits == 0; });
  }

 private:
  static constexpr int kAll = -1;
  std::vector<int> bits_;
};

std::optional<ProgressiveScan> read_header(Bytes segment, const std::vector<int>& ids,
                                           const Progression::Specs& specs, MissingBits& missing,
                                           std::deque<SymbolTable>& tables) {
  const uint8_t* at = data_of(segment);
  const size_t count = segment.empty() ? 0 : *at++;
  if (count == 0 || segment.size() != 2 * count + 4) return std::nullopt;
  const uint8_t* const band = at + 2 * count;
  const int earlier_shift = band[2] >> 4;
  ProgressiveScan scan{{}, band[0], band[1], band[2] & 15, earlier_shift != 0, 0, 0};
  const bool is_ac = scan.first > 0;
  const bool is_band =
      is_ac ? count == 1 && scan.first <= scan.last && scan.last < 64 : scan.last == 0;
  if (!is_band || scan.shift > kMaxShift || (scan.refines && scan.shift != earlier_shift - 1)) {
    return std::nullopt;
  }
  for (auto id = ids.begin(); at != band; at += 2, ++id) {
    id = std::find(id, ids.end(), at[0]);
    const auto component = static_cast<int>(id - ids.begin());
    if (id == ids.end() || !missing.take(scan, component, earlier_shift)) return std::nullopt;
    scan.parts.push_back({component, nullptr});
    if (!is_ac && scan.refines) continue;
    const size_t number = is_ac ? at[1] & 15 : at[1] >> 4;
    const HuffmanSpec spec = number < 4 ? specs[is_ac ? 1 : 0][number] : HuffmanSpec{};
    if (!spec.is_valid(is_ac)) return std::nullopt;
    scan.parts.back().table = &tables.emplace_back(spec);
  }
  return scan;
}

}  // namespace

SymbolTable::SymbolTable(const HuffmanSpec& spec) : spec_(spec) {
  Code* next = short_codes_.data();
  const uint8_t* symbol = spec.symbols;
  for (uint8_t length = 1; length <= kIndexBits; ++length) {
    for (int i = 0; i < spec.counts[length]; ++i) {
      next = std::fill_n(next, 1 << (kIndexBits - length), Code{length, *symbol++});
    }
  }
}

SymbolTable::Code SymbolTable::search(uint64_t bits) const {
  auto rest = static_cast<uint32_t>(bits >> 48);
  const uint8_t* symbols = spec_.symbols;
  for (uint8_t length = 1; length <= 16; symbols += spec_.counts[length++]) {
    const uint32_t span = spec_.counts[length] << (16 - length);
    if (rest < span) return {length, symbols[rest >> (16 - length)]};
    rest -= span;
  }
  return {};
}

std::optional<Progression> Progression::read(Bytes rest, const std::vector<int>& ids, Specs specs,
                                             Scratch& buffer) {
  if (rest.size() > SIZE_MAX / 16) return std::nullopt;  // Its bits could not be counted.
  uint8_t* const data = buffer.reserve(rest.size() + kBlockPadding);
  size_t size = 0;
  Progression progression{{}, {}, data};
  MissingBits missing(ids.size());
  while (rest.size() >= 2 && rest[0] == '\xff' && progression.scans.size() < kMaxScans) {
    const uint8_t marker = data_of(rest)[1];
    if (marker == kEndOfImage && missing.is_none()) {
      std::memset(data + size, 0, kBlockPadding);
      return progression;
    }
    const size_t length = read_integer(rest.substr(2, 2));
    if (length < 2 || 2 + length > rest.size()) break;
    const Bytes segment = rest.substr(4, length - 2);
    rest.remove_prefix(2 + length);
    if (marker == kHuffmanTables && read_tables(segment, specs)) continue;
    if (marker != kStartOfScan) break;
    std::optional<ProgressiveScan> scan =
        read_header(segment, ids, specs, missing, progression.tables);
    if (!scan) break;
    const auto [read, written] = active_kernels().unstuff(data_of(rest), rest.size(), data + size);
    rest.remove_prefix(read);
    scan->begin = 8 * size;
    size += written;
    scan->end = 8 * size;
    progression.scans.push_back(std::move(*scan));
  }
  return std::nullopt;
}

}  // namespace turboloader::jpeg
