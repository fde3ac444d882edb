// Decodes a window of a JPEG to the very samples that libjpeg-turbo gives.
//
// A thread takes the segment of the scan between two entry points. It reads a block's coefficients
// into shared memory and transforms them at once, so they never travel to the GPU's main memory.
#include "gpu/kernels/huffman.cuh"
#include "kernels/idct.h"
#include "kernels/zigzag.h"

namespace turboloader::gpu {
namespace {

__constant__ constexpr Zigzag kOrder;

// One thread's coefficients, which are all zero between blocks. They lie so that no two threads of
// a warp want the same bank of shared memory.
class Coefficients {
 public:
  static constexpr int kPitch = kThreads<DecodeBlocks>;

  explicit Coefficients(int16_t* all)
      : own_(all + threadIdx.x / 64 * 64 + threadIdx.x % 32 * 2 + threadIdx.x / 32 % 2) {
    clear();
  }

  int16_t& operator[](int place) const { return own_[place * kPitch]; }

  void clear() const {
    for (int place = 0; place < 64; ++place) (*this)[place] = 0;
  }

  // `is_flat`: only the top row is in use.
  void to_samples(const uint16_t* quantization, bool is_flat, uint8_t* out, int pitch) const {
    const Coefficients& block = *this;
#pragma unroll 2
    for (int x = 0; x < 8; ++x) {
      int16_t column[8];
      for (int y = 0; y < 8; ++y) column[y] = block[8 * y + x] * quantization[8 * y + x];
      const DctLine line = inverse_dct(column);
      for (int y = 0; y < 8; ++y) {
        const int value = line.descaled(y, kColumnShift);
        block[8 * y + x] = is_flat ? column[0] * (1 << kSpareBits) : clamp(value, -32768, 32767);
      }
    }
#pragma unroll 2
    for (int y = 0; y < 8; ++y) {
      int16_t row[8];
      for (int x = 0; x < 8; ++x) {
        row[x] = block[8 * y + x];
        block[8 * y + x] = 0;
      }
      const DctLine line = inverse_dct(row);
      uint64_t samples = 0;
      for (int x = 0; x < 8; ++x) {
        const int level = line.descaled(x, kRowShift) + 128;
        samples |= uint64_t{clamp_level(level)} << 8 * x;
      }
      *reinterpret_cast<uint64_t*>(out + y * pitch) = samples;
    }
  }

 private:
  int16_t* own_;
};

// What the threads of a block have in common.
struct Shared {
  HuffmanTable tables[DecodeBlocks::kMaxTables];
  DecodeBlocks::Component components[3];
  uint8_t places[64];
  int16_t coefficients[64 * Coefficients::kPitch];
};

// Gives whether only the top row is in use.
bool read_ac(BitReader& reader, const HuffmanTable& table, const uint8_t* places,
             const Coefficients& block) {
  int used = 0;
  for (int n = 0; n < 63;) {
    const Symbol symbol = read_symbol(reader, table);
    if (symbol.value == 0 && symbol.zeros != 15) break;
    n += symbol.zeros + 1;
    const int place = places[min(n, 63)];
    block[place] = symbol.value;
    used |= symbol.value != 0 ? place : 0;
  }
  return used < 8;
}

void decode_piece(const Work<DecodeBlocks>& work, int number, const Shared& shared,
                  const Coefficients& block) {
  const DecodeBlocks& op = *work.op;
  const int row = number / op.pieces_per_row;
  const int left = op.left;
  const int begin = (left / op.spacing + number % op.pieces_per_row) * op.spacing;
  const int end = min(begin + op.spacing, op.right);
  const int interval = op.restart_interval;
  const int component_count = op.component_count;
  int until_restart =
      interval == 0 ? -1 : interval - ((op.top + row) * op.image_width + begin) % interval;

  const ScanSegment segment = work[op.segments][number];
  BitReader reader(work.in, op.words, segment.position);
  int dc[] = {segment.dc[0], segment.dc[1], segment.dc[2]};
  for (int column = begin; column < end; ++column) {
    for (int c = 0; c < component_count; ++c) {
      const DecodeBlocks::Component& own = shared.components[c];
      for (int y = row * own.down; y < (row + 1) * own.down; ++y) {
        for (int x = (column - left) * own.across; x < (column - left + 1) * own.across; ++x) {
          block[0] = dc[0] += read_symbol(reader, shared.tables[own.dc_table]).value;
          const bool is_flat = read_ac(reader, shared.tables[own.ac_table], shared.places, block);
          if (x < 0) {
            block.clear();
          } else {
            block.to_samples(own.quantization, is_flat,
                             work.out + own.plane + 8 * (y * own.pitch + x), own.pitch);
          }
        }
      }
      if (component_count > 1) {  // An index that varies would put `dc` into memory.
        const int done = dc[0];
        dc[0] = dc[1];
        dc[1] = dc[2];
        dc[2] = done;
      }
    }
    if (--until_restart == 0) {
      reader.finish_byte();
      dc[0] = dc[1] = dc[2] = 0;
      until_restart = interval;
    }
  }
}

}  // namespace

TURBOLOADER_KERNEL(DecodeBlocks, decode_blocks) {
  __shared__ Shared shared;
  const DecodeBlocks& op = *work.op;
  in_block(64, [&](int n) { shared.places[n] = kOrder.place[n]; });
  in_block(op.component_count, [&](int c) { shared.components[c] = op.components[c]; });
  HuffmanTable::build(work[op.tables], op.table_count, shared.tables);
  const Coefficients block(shared.coefficients);
  work.each(op.pieces_per_row * op.rows,
            [&](int number) { decode_piece(work, number, shared, block); });
}

}  // namespace turboloader::gpu
