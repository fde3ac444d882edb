#include "codecs/image/jpeg_progressive.h"

#include <algorithm>
#include <cstring>

#include "base/cpu.h"

namespace turboloader::jpeg {
namespace {

constexpr int kSixteenZeros = 15;
constexpr int kLargestDc = 2047;

// Reads one scan's part of a block. Each method returns false at anything irregular.
class ScanReader {
 public:
  // An entry point has no room for a count of empty blocks, so it keeps that as two DC values.
  ScanReader(const ProgressiveScan& scan, const uint8_t* data, const EntryPoint& point)
      : reader_(data, point.position),
        data_(data),
        end_(scan.end),
        first_(scan.first),
        last_(scan.last),
        shift_(scan.shift),
        dc_(point.dc),
        empty_blocks_(scan.first == 0 ? 0 : point.dc[0] << 8 | point.dc[1]) {}

  EntryPoint point() const {
    const DcValues count{static_cast<uint16_t>(empty_blocks_ >> 8),
                         static_cast<uint16_t>(empty_blocks_ & 255)};
    return {reader_.position(data_), first_ == 0 ? dc_ : count};
  }

  bool begin_dc(const ProgressiveScan::Part& part, int16_t* block) {
    reader_.refill();
    const auto [length, size] = part.table->look_up(reader_.peek());
    reader_.consume(length);
    const int value = static_cast<int16_t>(dc_[part.component]) + signed_value(size);
    dc_[part.component] = value;
    block[0] = static_cast<int16_t>(value * (1 << shift_));
    return length != 0 && std::abs(value) <= kLargestDc && is_within();
  }

  bool refine_dc(int16_t* block) {
    reader_.refill();
    block[0] = static_cast<int16_t>(block[0] | take(1) << shift_);
    return is_within();
  }

  bool begin_ac(const SymbolTable& table, int16_t* block, uint64_t& nonzeros) {
    if (empty_blocks_ > 0) {
      --empty_blocks_;
      return true;
    }
    uint64_t found = 0;
    for (unsigned at = first_; at <= last_; ++at) {
      const auto [length, symbol] = table.look_up(reader_.peek_ahead());
      const unsigned run = symbol >> 4;
      const unsigned size = symbol & 15;
      reader_.consume(length);
      at += run;
      if (size != 0) {
        if (at > last_ || size + shift_ > 14) return false;
        block[at] = static_cast<int16_t>(signed_value(size) * (1 << shift_));
        found |= uint64_t{1} << at;
      } else if (run != kSixteenZeros) {
        if (length == 0) return false;
        empty_blocks_ = (1 << run) - 1 + take(run);
        break;
      }
    }
    nonzeros |= found;
    return is_within();
  }

  // A run counts only the coefficients that are still zero. Each other one that it passes has a bit
  // of its own in the stream. Those bits are collected, and applied at the end.
  bool refine_ac(const SymbolTable& table, int16_t* block, uint64_t& nonzeros) {
    const uint64_t last = uint64_t{1} << last_;
    const uint64_t band = (last - (uint64_t{1} << first_)) | last;
    const uint64_t old = nonzeros & band;
    uint64_t ahead = old;
    uint64_t corrections = 0;
    if (empty_blocks_ > 0) {
      --empty_blocks_;
    } else {
      uint64_t found = 0;
      for (uint64_t zeros = band & ~old, target = 0; target != last;) {
        const auto [length, symbol] = table.look_up(reader_.peek_ahead());
        const unsigned run = symbol >> 4;
        const unsigned size = symbol & 15;
        reader_.consume(length);
        if (size == 0 && run != kSixteenZeros) {
          if (length == 0) return false;
          empty_blocks_ = (1 << run) - 1 + take(run);
          break;
        }
        zeros = without_lowest(zeros, run);
        if (zeros == 0 || size > 1) return false;
        target = zeros & -zeros;
        zeros ^= target;
        const auto is_positive = static_cast<int>(take(size));
        block[__builtin_ctzll(target)] =
            static_cast<int16_t>((2 * is_positive - static_cast<int>(size)) * (1 << shift_));
        found |= target * size;
        collect(__builtin_popcountll(ahead & (target - 1)), corrections);
        ahead &= -target;
      }
      nonzeros |= found;
    }
    if (old == 0) return is_within();
    reader_.refill();
    collect(__builtin_popcountll(ahead), corrections);
    corrections <<= 64 - __builtin_popcountll(old);
    for (uint64_t left = old; left != 0; left &= left - 1, corrections <<= 1) {
      int16_t& value = block[__builtin_ctzll(left)];
      const int step = static_cast<int>(corrections >> 63) << shift_;
      value = static_cast<int16_t>(value + (value >> 15 | 1) * step);
    }
    return is_within();
  }

 private:
  bool is_within() const { return reader_.position(data_) <= end_; }

  uint32_t take(unsigned count) {
    const auto bits = static_cast<uint32_t>(reader_.peek() >> 1 >> (63 - count));
    reader_.consume(count);
    return bits;
  }

  // A value whose first bit is 0 is negative.
  int signed_value(unsigned size) {
    const auto is_negative = static_cast<int>(~reader_.peek() >> 63);
    return static_cast<int>(take(size)) - (is_negative << size) + is_negative;
  }

  // The reader must hold at least kAtOnce bits, and is left with enough for a look-up.
  void collect(unsigned count, uint64_t& bits) {
    constexpr unsigned kAtOnce = 23;
    for (; __builtin_expect(static_cast<long>(count > kAtOnce), 0) != 0; count -= kAtOnce) {
      bits = bits << kAtOnce | take(kAtOnce);
      reader_.refill();
    }
    bits = bits << count | take(count);
  }

  // Short runs are the common ones, and their lengths cannot be predicted, so they take no branch.
  static uint64_t without_lowest(uint64_t bits, unsigned count) {
    const auto one = [](uint64_t x) { return x & (x - 1); };
    for (; count >= 4; count -= 4) bits = one(one(one(one(bits))));
    bits &= bits - (count & 1);
    bits &= bits - (count >> 1);
    return bits & (bits - (count >> 1));
  }

  BitReader reader_;
  const uint8_t* data_;
  size_t end_;
  unsigned first_;
  unsigned last_;
  unsigned shift_;
  DcValues dc_;
  unsigned empty_blocks_;  // So many more blocks have no symbols in this scan.
};

// Calls `read(part, block)` for the scan's blocks in one row of MCUs, until it returns false.
template <class Read>
bool each_block(const Frame& frame, const ProgressiveScan& scan, int row, Read read) {
  const size_t step = frame.mcu_blocks();
  const size_t mcus = frame.mcus().width;
  if (scan.parts.size() > 1) {
    for (size_t first = 0; first < mcus * step; first += step) {
      for (const ProgressiveScan::Part& part : scan.parts) {
        const size_t end = frame.first_block(part.component + 1);
        for (size_t n = frame.first_block(part.component); n < end; ++n) {
          if (!read(part, first + n)) return false;
        }
      }
    }
    return true;
  }
  // A scan of one component goes row by row, and leaves out the blocks that only fill an MCU.
  const ProgressiveScan::Part part = scan.parts.front();
  const auto [across, down] = part.component == 0 ? frame.luma_blocks : Size{1, 1};
  const size_t columns = part.component == 0 ? divide_up(frame.size.width, 8) : mcus;
  const int rows =
      part.component == 0 ? std::min(down, divide_up(frame.size.height, 8) - row * down) : 1;
  const size_t pairs = across - 1;
  for (int y = 0; y < rows; ++y) {
    const size_t first = frame.first_block(part.component) + static_cast<size_t>(y) * across;
    for (size_t x = 0; x < columns; ++x) {
      if (!read(part, first + (x >> pairs) * step + (x & pairs))) return false;
    }
  }
  return true;
}

}  // namespace

ProgressiveDecoder::ProgressiveDecoder(const Frame& frame, const Progression& progression,
                                       Scratch& buffer)
    : frame_(frame),
      progression_(progression),
      points_(progression.scans.size()),
      row_blocks_((frame.mcus().width + kBlockGroup) * frame.mcu_blocks()),
      blocks_(buffer.reserve<Block>(row_blocks_)),
      nonzeros_(row_blocks_) {}

bool ProgressiveDecoder::read_scan(const ProgressiveScan& scan, int row, EntryPoint& point) {
  using Part = ProgressiveScan::Part;
  const auto with = [&](auto read) {
    return cpu::with_bit_instructions([&, blocks = blocks_, nonzeros = nonzeros_.data()] {
      ScanReader reader(scan, progression_.data, point);
      const bool is_sound = each_block(frame_, scan, row, [&](const Part& part, size_t n) {
        return read(reader, part, blocks[n], nonzeros[n]);
      });
      point = reader.point();
      return is_sound;
    });
  };
  if (scan.first == 0 && scan.refines) {
    return with([](ScanReader& reader, const Part&, int16_t* block, uint64_t&) {
      return reader.refine_dc(block);
    });
  }
  if (scan.first == 0) {
    return with([](ScanReader& reader, const Part& part, int16_t* block, uint64_t&) {
      return reader.begin_dc(part, block);
    });
  }
  if (scan.refines) {
    return with([](ScanReader& reader, const Part& part, int16_t* block, uint64_t& nonzeros) {
      return reader.refine_ac(*part.table, block, nonzeros);
    });
  }
  return with([](ScanReader& reader, const Part& part, int16_t* block, uint64_t& nonzeros) {
    return reader.begin_ac(*part.table, block, nonzeros);
  });
}

bool ProgressiveDecoder::read_row(int row, Reconstructor& pixels) {
  std::memset(blocks_, 0, row_blocks_ * sizeof(Block));
  std::fill(nonzeros_.begin(), nonzeros_.end(), 0);
  for (size_t n = 0; n < points_.size(); ++n) {
    if (!read_scan(progression_.scans[n], row, points_[n])) return false;
  }
  const Rect& window = pixels.window();
  if (row >= window.top && row < window.top + window.height) {
    pixels.add_row(blocks_ + window.left * frame_.mcu_blocks());
  }
  return true;
}

bool ProgressiveDecoder::read_window(const EntryIndex& index, Reconstructor& pixels) {
  const Rect& window = pixels.window();
  for (int n = 0; n < index_size().height; ++n) points_[n] = index.at(window.top, n);
  for (int row = window.top - window.top % index.spacing(); row < window.top + window.height;
       ++row) {
    if (!read_row(row, pixels)) return false;
  }
  return true;
}

bool ProgressiveDecoder::read_all(std::optional<EntryIndex>& index, Reconstructor& pixels) {
  const std::vector<ProgressiveScan>& scans = progression_.scans;
  for (size_t n = 0; n < scans.size(); ++n) points_[n] = {scans[n].begin};
  std::vector<EntryPoint> noted;
  for (int row = 0; row < frame_.mcus().height; ++row) {
    if (index && row % index->spacing() == 0)
      noted.insert(noted.end(), points_.begin(), points_.end());
    if (!read_row(row, pixels)) return false;
  }
  for (size_t n = 0; n < scans.size(); ++n) {
    if (round_up<size_t>(points_[n].position, 8) != scans[n].end) return false;
    for (size_t at = n; index && at < noted.size(); at += scans.size()) {
      if (!index->add(noted[at])) index.reset();
    }
  }
  return true;
}

}  // namespace turboloader::jpeg
