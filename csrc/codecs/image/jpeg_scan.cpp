#include "codecs/image/jpeg_scan.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <utility>

#include "base/cpu.h"
#include "kernels/kernels.h"

namespace turboloader::jpeg {
namespace {

constexpr size_t kLanes = 2;  // More would spill out of the registers, and measure no better.

int first_countdown(const ScanLayout& layout, int64_t mcu) {
  const int interval = layout.restart_interval;
  return interval == 0 ? INT_MAX : interval - static_cast<int>(mcu % interval);
}

size_t next_byte(size_t position) { return round_up<size_t>(position, 8); }

// A run of MCUs that is being read from an entry point.
struct Lane {
  BlockReader<Keep::kInOrder> block;
  const int16_t* end;
  const ScanLayout::BlockTables* part;
  DcValues dc;
  int until_restart;
};

// Moves on from the block that `block` has read. False at the run's end, or at damage.
[[gnu::always_inline]] inline bool begin_next(Lane& lane, BlockReader<Keep::kInOrder>& block,
                                              const ScanData& data, const ScanLayout& layout) {
  if (block.is_damaged()) return false;
  const size_t position = block.reader.position(data.data);
  if (position > data.bits) block.n = block.kDamaged;
  block.coefficients += 64;
  if (block.is_damaged() || block.coefficients == lane.end) return false;
  if (++lane.part == layout.blocks.data() + layout.blocks.size()) {
    lane.part = layout.blocks.data();
    if (--lane.until_restart == 0) {
      block.reader = BitReader(data.data, next_byte(position));
      lane.dc = {};
      lane.until_restart = layout.restart_interval;
    }
  }
  block.ac = lane.part->ac;
  return block.begin(*lane.part->dc, lane.dc[lane.part->component]);
}

// Steps the lanes in turn until one stops, and then goes on without that one. False at damage.
template <size_t... kLane>
[[gnu::always_inline]] inline bool take_turns(Lane* lanes, const ScanData& data,
                                              const ScanLayout& layout,
                                              std::index_sequence<kLane...>) {
  constexpr size_t kCount = sizeof...(kLane);
  // The copies stay in registers.
  std::array<BlockReader<Keep::kInOrder>, kCount> blocks{lanes[kLane].block...};
  size_t stopped = 0;
  while (((blocks[kLane].step() || begin_next(lanes[kLane], blocks[kLane], data, layout) ||
           (stopped = kLane, false)) &&
          ...)) {
  }
  ((lanes[kLane].block = blocks[kLane]), ...);
  if (lanes[stopped].block.is_damaged()) return false;
  lanes[stopped] = lanes[kCount - 1];
  return true;
}

template <size_t kCount>
[[gnu::always_inline]] inline bool read_lanes(Lane* lanes, size_t count, const ScanData& data,
                                              const ScanLayout& layout) {
  if (count >= kCount && !take_turns(lanes, data, layout, std::make_index_sequence<kCount>())) {
    return false;
  }
  if constexpr (kCount > 1) return read_lanes<kCount - 1>(lanes, count, data, layout);
  return true;
}

}  // namespace

std::optional<ScanData> ScanData::read(Bytes rest, Scratch& buffer) {
  constexpr uint8_t kFirstRestart = 0xd0;
  constexpr uint8_t kEndOfImage = 0xd9;
  if (rest.size() > SIZE_MAX / 16) return std::nullopt;  // Its bits could not be counted.
  uint8_t* const start = buffer.reserve(rest.size() + kBlockPadding);
  ScanData scan{start, 0, {}};
  uint8_t* out = start;
  for (Unstuff* const unstuff = active_kernels().unstuff;;) {
    const auto [read, written] = unstuff(data_of(rest), rest.size(), out);
    if (rest.size() - read < 2) break;
    const uint8_t code = data_of(rest)[read + 1];
    rest.remove_prefix(read + 2);
    out += written;
    scan.bits = (out - start) * 8;
    if (code == kFirstRestart + scan.restarts.size() % 8) {
      scan.restarts.push_back(scan.bits);
    } else if (code == kEndOfImage) {
      std::memset(out, 0, kBlockPadding);
      return scan;
    } else {
      break;
    }
  }
  return std::nullopt;
}

std::optional<EntryIndex> walk_scan(const ScanData& data, const ScanLayout& layout,
                                    EntryIndex index) {
  BlockReader<Keep::kNothing> block{BitReader(data.data, 0)};
  const auto position = [&] { return block.reader.position(data.data); };
  DcValues dc{};
  int until_restart = first_countdown(layout, 0);
  auto marker = data.restarts.begin();
  for (int row = 0; row < layout.mcus.height; ++row) {
    for (int column = 0, next_entry = 0; column < layout.mcus.width; ++column, --until_restart) {
      if (until_restart == 0) {
        if (marker == data.restarts.end() || *marker != next_byte(position())) return std::nullopt;
        block.reader = BitReader(data.data, *marker++);
        dc = {};
        until_restart = layout.restart_interval;
      }
      if (column == next_entry) {
        next_entry += index.spacing();
        if (!index.add({position(), dc})) return std::nullopt;
      }
      // Data must not be read across a marker, where libjpeg would make up zeros.
      const size_t limit = marker != data.restarts.end() ? *marker : data.bits;
      for (const ScanLayout::BlockTables& part : layout.blocks) {
        block.ac = part.ac;
        for (bool goes_on = block.begin(*part.dc, dc[part.component]); goes_on;)
          goes_on = block.step();
        if (block.is_damaged() || position() > limit) return std::nullopt;
      }
    }
  }
  if (next_byte(position()) != data.bits || marker != data.restarts.end()) return std::nullopt;
  return index;
}

IndexedScan::IndexedScan(const ScanData& data, const ScanLayout& layout, const Rect& window,
                         EntryIndex index, Scratch& buffer)
    : data_(data),
      layout_(layout),
      window_(window),
      index_(std::move(index)),
      lead_blocks_(window.left % index_.spacing() * layout.blocks.size()),
      row_blocks_(lead_blocks_ + window.width * layout.blocks.size()),
      row_pitch_(row_blocks_ + kBlockGroup * layout.blocks.size()),
      rows_(buffer.reserve<Block>(kLanes * row_pitch_)) {
  std::memset(rows_, 0, kLanes * row_pitch_ * sizeof(Block));
}

void IndexedScan::read_rows() {
  const size_t count = std::min<size_t>(kLanes, window_.height);
  std::array<Lane, kLanes> lanes{};
  const ScanLayout::BlockTables& first = layout_.blocks.front();
  const int column = window_.left - window_.left % index_.spacing();
  for (size_t i = 0; i < count; ++i, ++window_.top, --window_.height) {
    const EntryPoint point = index_.at(column, window_.top);
    int16_t* const row = rows_[i * row_pitch_];
    Lane& lane = lanes[i];
    lane = {{BitReader(data_.data, point.position), first.ac, row},
            row + 64 * row_blocks_,
            &first,
            point.dc,
            first_countdown(layout_, int64_t{window_.top} * layout_.mcus.width + column)};
    failed_ |= !lane.block.begin(*first.dc, lane.dc[first.component]);
  }
  failed_ = failed_ || !cpu::with_bit_instructions(
                           [&] { return read_lanes<kLanes>(lanes.data(), count, data_, layout_); });
}

Block* IndexedScan::next_row() {
  const size_t lane = handed_out_++ % kLanes;
  if (lane == 0) read_rows();
  Block* const row = rows_ + lane * row_pitch_;
  std::memset(row, 0, lead_blocks_ * sizeof(Block));
  return row + lead_blocks_;
}

}  // namespace turboloader::jpeg
