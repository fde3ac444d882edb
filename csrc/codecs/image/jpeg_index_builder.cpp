#include "codecs/image/jpeg_index_builder.h"

#include <algorithm>
#include <utility>

#include "base/cpu.h"

namespace turboloader::jpeg {
namespace {

constexpr int kIndexBits = 12;
constexpr size_t kTableSize = size_t{1} << kIndexBits;
constexpr size_t kLanes = 4;
// So many turns pass between looks at the lanes' ends. A scan's padding allows for them.
constexpr size_t kTurns = 64 / kLanes;
constexpr size_t kWorthTheLanes = 40000;  // A scan of fewer bits does not repay their tables.

// A stride has the bits to step over in its low byte, and in the other what to add to the slot.
using Stride = uint16_t;
constexpr unsigned kLast = 63;
constexpr unsigned kEnds = 128;  // Added for an end of block, which also counts as a coefficient.

// Each block of an MCU has 256 slots: the last coefficient read, or these.
constexpr unsigned kSlots = 256;
constexpr unsigned kBeforeDc = 255;

// A slot in its low half, and where its table of strides begins in the other.
using State = uint32_t;
constexpr State kNeedsCare = UINT32_MAX;
constexpr size_t kFirstDcTable = 4;  // So a state's top bits say whether a block begins.
constexpr size_t kTables = 8;

constexpr uint32_t kDamaged = 1U << 31;  // On a block's start: the block before it is.

// For each index of `width` bits, this finds the stride over all the symbols whose codes lie within
// it, or else `none`. `shorter` has the same for each lesser width w, from 2^w on, with 0 for none.
void find_strides(const HuffmanSpec& spec, bool is_ac, int width, const Stride* shorter,
                  Stride none, Stride* out) {
  Stride* const end = out + (size_t{1} << width);
  const uint8_t* symbol = spec.symbols;
  for (int length = 1; length <= width; ++length) {
    for (int i = 0; i < spec.counts[length]; ++i, ++symbol) {
      const int size = *symbol & 15;
      const bool ends = is_ac && size == 0 && *symbol != 0xf0;
      const unsigned advance = !is_ac ? 0 : ends ? kEnds + 1 : (*symbol >> 4) + 1;
      const auto own = static_cast<Stride>(advance << 8 | (length + size));
      const int rest = width - length - size;
      if (!is_ac || ends || rest <= 0) {
        out = std::fill_n(out, 1 << (width - length), own);
        continue;
      }
      const auto too_far = static_cast<Stride>((kLast + 1 - advance) << 8);
      const Stride* const following = shorter + (1 << rest);
      for (int value = 0; value < 1 << size; ++value) {
        out = std::transform(following, following + (1 << rest), out, [=](Stride next) -> Stride {
          return own + (static_cast<Stride>(next % (kEnds << 8)) < too_far ? next : Stride{0});
        });
      }
    }
  }
  std::fill(out, end, none);
}

void build_table(const HuffmanSpec& spec, bool is_ac, Stride* table) {
  std::array<Stride, kTableSize> shorter;  // NOLINT(*-member-init): each width fills its part.
  for (int width = 1; is_ac && width < kIndexBits; ++width) {
    find_strides(spec, true, width, shorter.data(), 0, &shorter[size_t{1} << width]);
  }
  // A longer code leads to a slot that needs care.
  find_strides(spec, is_ac, kIndexBits, shorter.data(), (is_ac ? kLast + 1 : 1) << 8, table);
}

uint64_t bits_at(const uint8_t* data, size_t position) {
  return __builtin_bswap64(load<uint64_t>(data + position / 8)) << position % 8;
}

struct CodeReader {
  size_t position;
  State state;

  uint64_t begins_block() const { return state / (kFirstDcTable * kTableSize << 16); }
};

struct SearchLane {
  CodeReader reader;
  uint32_t* last;  // The start of the block that it is in.
};

class BlockFinder {
 public:
  BlockFinder(const ScanData& data, const ScanLayout& layout, size_t blocks, Scratch& buffer)
      : data_(data),
        layout_(layout),
        blocks_(blocks),
        starts_(buffer.reserve<uint32_t>(kLanes * capacity())) {
    build_states();
  }

  // Where each block begins, and where the last ends. Null if the data runs out.
  const uint32_t* find_starts() const {
    std::array<SearchLane, kLanes> lanes{};
    for (size_t i = 0; i < kLanes; ++i) {
      lanes[i] = {{begin_of(i), first_state_}, starts_of(i)};
      *lanes[i].last = begin_of(i);
    }
    cpu::with_bit_instructions([&] { take_turns(lanes, std::make_index_sequence<kLanes>()); });
    SearchLane truth = lanes[0];
    for (size_t i = 1; i < kLanes; ++i) join(truth, starts_of(i), lanes[i]);
    return reach(truth, starts_ + blocks_) ? starts_ : nullptr;
  }

 private:
  size_t capacity() const { return blocks_ + kTurns + 1; }
  uint32_t* starts_of(size_t lane) const { return starts_ + lane * capacity(); }
  uint32_t begin_of(size_t lane) const { return static_cast<uint32_t>(data_.bits * lane / kLanes); }

  void build_states() {
    std::array<const HuffmanTable*, kTables> built{};
    const auto state = [&](size_t part, unsigned slot) {
      const bool is_ac = slot != kBeforeDc;
      const HuffmanTable* table = is_ac ? layout_.blocks[part].ac : layout_.blocks[part].dc;
      size_t number = is_ac ? 0 : kFirstDcTable;
      while (built[number] != nullptr && built[number] != table) ++number;
      if (std::exchange(built[number], table) == nullptr) {
        build_table(table->spec(), is_ac, &strides_[number * kTableSize]);
      }
      return static_cast<State>(number * kTableSize << 16 | (part * kSlots + slot));
    };
    const size_t parts = layout_.blocks.size();
    states_.assign(parts * kSlots + 1, kNeedsCare);
    for (size_t part = 0; part < parts; ++part) {
      State* const slots = &states_[part * kSlots];
      const State first = slots[kBeforeDc] = state(part, 0);
      for (unsigned n = 1; n < kLast; ++n) slots[n] = first + n;
      slots[kLast] = state((part + 1) % parts, kBeforeDc);
      std::fill_n(slots + kEnds + 1, kLast, slots[kLast]);
    }
    first_state_ = state(0, kBeforeDc);
  }

  // One symbol: its code is long, or the block fills up in the middle of the stride.
  [[gnu::noinline]] CodeReader step_with_care(size_t position, State state) const {
    const unsigned slot = state % kSlots;
    const size_t part = (state & 0xffff) / kSlots;
    const ScanLayout::BlockTables& tables = layout_.blocks[part];
    const bool is_dc = slot == kBeforeDc;
    const HuffmanTable::Entry entry =
        (is_dc ? tables.dc : tables.ac)->search(bits_at(data_.data, position));
    position += std::max<unsigned>(entry.bits, 1);
    unsigned next = is_dc ? kBeforeDc : slot + entry.advance;
    if (entry.advance == HuffmanTable::kEndOfBlock) {
      next = kLast;
    } else if (entry.advance == HuffmanTable::kUnknown || (!is_dc && next > kLast)) {
      position |= kDamaged;
      next = kLast;
    }
    return {position, states_[part * kSlots + next]};
  }

  // Gives the new position, with any mark.
  [[gnu::always_inline]] uint32_t step(CodeReader& reader, const uint8_t* data,
                                       const State* states) const {
    const size_t stride =
        strides_[(reader.state >> 16) + (bits_at(data, reader.position) >> (64 - kIndexBits))];
    const State next = states[(reader.state & 0xffff) + (stride >> 8)];
    if (__builtin_expect(static_cast<long>(next == kNeedsCare), 0) != 0) {
      reader = step_with_care(reader.position, reader.state);
      return std::exchange(reader.position, reader.position & ~kDamaged);
    }
    reader = {reader.position + (stride & 255), next};
    return reader.position;
  }

  // Until one of them has come to the next one's beginning. A store whose address takes a look-up
  // holds up the loads behind it, so every step is noted, and the starts are picked out afterwards.
  template <size_t... kLane>
  void take_turns(std::array<SearchLane, kLanes>& lanes, std::index_sequence<kLane...>) const {
    std::array<CodeReader, kLanes> readers{
        lanes[kLane].reader...};  // The copies stay in registers.
    const uint8_t* const data = data_.data;
    const State* const states = states_.data();
    while (((readers[kLane].position < begin_of(kLane + 1) &&
             lanes[kLane].last < starts_of(kLane) + blocks_) &&
            ...)) {
      std::array<uint32_t, kTurns * kLanes> positions;
      uint64_t are_starts = 0;  // From the top bit down.
      for (size_t first = 0; first < positions.size(); first += kLanes) {
        ((positions[first + kLane] = step(readers[kLane], data, states),
          are_starts = 2 * are_starts + readers[kLane].begins_block()),
         ...);
      }
      while (are_starts != 0) {
        const int number = __builtin_clzll(are_starts);
        *++lanes[number % kLanes].last = positions[number];
        are_starts ^= uint64_t{1} << (63 - number);
      }
    }
    ((lanes[kLane].reader = readers[kLane]), ...);
  }

  // Steps until `start` is known. False if the data or the image ends before.
  bool reach(SearchLane& lane, const uint32_t* start) const {
    if (start > starts_ + blocks_) return false;
    CodeReader reader = lane.reader;
    while (lane.last < start && reader.position <= data_.bits) {
      const uint32_t position = step(reader, data_.data, states_.data());
      if (reader.begins_block() != 0) *++lane.last = position;
    }
    lane.reader = reader;
    return lane.last >= start;
  }

  // Reads on until it agrees with the other lane, and then takes over all that this has found.
  void join(SearchLane& truth, const uint32_t* starts, const SearchLane& other) const {
    const size_t parts = layout_.blocks.size();
    for (uint32_t* own = starts_ + (truth.last - starts_) / parts * parts; reach(truth, own);
         own += parts) {
      const uint32_t position = *own & ~kDamaged;
      while (starts <= other.last && (*starts & ~kDamaged) < position) starts += parts;
      if (starts > other.last) return;
      if ((*starts & ~kDamaged) != position) continue;
      const size_t count = std::min<size_t>(other.last - starts, starts_ + blocks_ - own);
      std::copy_n(starts + 1, count, own + 1);
      truth = {other.reader, own + count};
      return;
    }
  }

  const ScanData& data_;
  const ScanLayout& layout_;
  size_t blocks_;
  uint32_t* starts_;
  std::array<Stride, kTables * kTableSize> strides_;  // NOLINT(*-member-init): as many as are used.
  std::vector<State> states_;                         // By the slot that a stride leads to.
  State first_state_ = 0;
};

// The DC values of an entry point add up those of all the blocks before it.
bool add_entry_points(const uint32_t* start, const ScanData& data, const ScanLayout& layout,
                      EntryIndex& index) {
  DcValues dc{};
  for (int row = 0; row < layout.mcus.height; ++row) {
    for (int column = 0, next_entry = 0; column < layout.mcus.width; ++column) {
      if (column == next_entry) {
        next_entry += index.spacing();
        if (!index.add({*start, dc})) return false;
      }
      for (const ScanLayout::BlockTables& part : layout.blocks) {
        if (*start >= kDamaged) return false;
        dc[part.component] += part.dc->first_value(bits_at(data.data, *start++));
      }
    }
  }
  return true;
}

}  // namespace

std::optional<EntryIndex> build_index(const ScanData& data, const ScanLayout& layout,
                                      EntryIndex index, Scratch& buffer) {
  const uint64_t blocks = uint64_t{layout.blocks.size()} * layout.mcus.width * layout.mcus.height;
  // A block takes two bits or more, and an index holds no position that is anywhere near so large.
  if (blocks > data.bits / 2 || data.bits >= kDamaged / kLanes) return std::nullopt;
  if (layout.restart_interval != 0 || !data.restarts.empty() || data.bits < kWorthTheLanes) {
    return walk_scan(data, layout, std::move(index));
  }
  const uint32_t* start = BlockFinder(data, layout, blocks, buffer).find_starts();
  if (start == nullptr || round_up(start[blocks], 8U) != data.bits) return std::nullopt;
  const bool fits =
      cpu::with_bit_instructions([&] { return add_entry_points(start, data, layout, index); });
  return fits ? std::optional(std::move(index)) : std::nullopt;
}

}  // namespace turboloader::jpeg
