// The kernels of jpeg.h for any instruction set. Each 16 bytes of a vector work on a block of their
// own, so nothing crosses between them until the result is stored.
//
// `Isa` gives the vector U16, whose unsigned items may wrap round, and these operations. They take
// the items as signed, or else as bytes.
//
//   load_rows(blocks, n, rows)   rows[y] has row y of each block from the n-th on
//   store_rows(v, upper, lower)  the first 8 of each 16 bytes go to `upper`, the rest to `lower`
//   weigh(a, j, b, k)            a * j + b * k in 32 bits, in an order that `descale` undoes
//   descale<kBits>(wide)         shifted right, and saturated to 16 bits
//   scaled(v, k)                 v * k / 2^15, rounded
//   zip<kBits>(a, b)             interleaves the items of that width, within each 16 bytes
//   to_signed_bytes(a, b)        saturated; each 16 bytes have 8 of `a` and then 8 of `b`
//   to_levels(a, b), widen(v)    the same from 0 to 255, and its reverse
//   spread(bytes)                half a vector of bytes as 16-bit items, in order
//   is_zero(v)
#pragma once

#include <cstring>

#include "kernels/idct.h"
#include "kernels/kernels.h"

namespace turboloader {

// For each row of a block and each run of eight coefficients in the stream, RowPicks says which
// bytes of that run go to that row. 0x80 picks a zero.
struct RowPicks {
  uint8_t places[8][8][16]{};
  bool reaches[8][8]{};

  constexpr RowPicks() {
    for (size_t byte = 0; byte < 128; ++byte) {
      const size_t place = kZigzag.place[byte / 2];
      for (size_t run = 0; run < 8; ++run) {
        places[place / 8][run][place % 8 * 2 + byte % 2] = run == byte / 16 ? byte % 16 : 0x80;
      }
      reaches[place / 8][byte / 16] = true;
    }
  }
};

inline constexpr RowPicks kRowPicks;

// This is `load_rows` for an instruction set that can pick only among 16 bytes at a time.
template <class V, class Pick>
[[gnu::always_inline]] inline void pick_rows(V (&rows)[8], Pick pick) {
#pragma GCC unroll 8
  for (size_t y = 0; y < 8; ++y) {
    rows[y] = V{};
#pragma GCC unroll 8
    for (size_t run = 0; run < 8; ++run) {
      if (kRowPicks.reaches[y][run]) rows[y] |= pick(run, kRowPicks.places[y][run]);
    }
  }
}

template <class Isa>
class JpegKernels {
 public:
  static void transform_blocks(BlockRow blocks, size_t count, const uint16_t* quantization,
                               uint8_t* out, ptrdiff_t stride) {
    U16 factors[8];
    for (size_t y = 0; y < 8; ++y) {
      for (size_t n = 0; n < kBlocks; ++n) {
        std::memcpy(reinterpret_cast<char*>(&factors[y]) + 16 * n, quantization + 8 * y, 16);
      }
    }
    for (size_t n = 0; n < count; n += kBlockGroup) {
      const BlockRow group{blocks[n], blocks.mcu_step, blocks.pairs};
      U16 overflows{};
      for (size_t i = 0; i < kBlockGroup; i += kBlocks) {
        overflows |= transform(group, i, factors, out + 8 * (n + i), stride);
      }
      if (Isa::is_zero(overflows)) {
        for (size_t i = 0; i < kBlockGroup; ++i) {
          for (size_t at = 0; at < 64; at += 8 * kBlocks) store(group[i] + at, U16{});
        }
      } else {
        scalar::transform_blocks(group, kBlockGroup, quantization, out + 8 * n, stride);
      }
    }
  }

  static void upsample(const uint8_t* near, const uint8_t* far, size_t count, uint8_t* out) {
    const uint16_t even = far == nullptr ? 4 : 8;
    const uint16_t odd = far == nullptr ? 8 : 7;
    if (far == nullptr) far = near;
    for (size_t x = 0; x < count; x += sizeof(U16) / 2) {
      const auto at = [&](int by) {
        return Isa::spread(near + x + by) * 3 + Isa::spread(far + x + by);
      };
      const U16 own = at(0) * 3;
      store(out + 2 * x, (own + at(-1) + even) >> 4 | (own + at(1) + odd) >> 4 << 8);
    }
  }

  static void ycc_to_rgb(Rgb planes, size_t count) {
    const auto red = [](U16 luma, U16 /*cb*/, U16 cr) {
      return luma + cr + Isa::scaled(cr, 13172);
    };
    const auto blue = [](U16 luma, U16 cb, U16 /*cr*/) {
      return luma + cb + Isa::scaled(cb, 25297);
    };
    const auto green = [](U16 luma, U16 cb, U16 cr) {
      const Wide sum = Isa::weigh(cb, -22554, cr, 65536 - 46802);
      return luma - cr + Isa::template descale<16>({sum.low + 32768, sum.high + 32768});
    };
    for (size_t i = 0; i < count; i += sizeof(U16)) {
      const auto luma = Isa::widen(load(planes.red + i));
      const auto cb = Isa::widen(load(planes.green + i));
      const auto cr = Isa::widen(load(planes.blue + i));
      const auto convert = [&](auto color) {
        return Isa::to_levels(color(luma.low, cb.low - 128, cr.low - 128),
                              color(luma.high, cb.high - 128, cr.high - 128));
      };
      store(planes.red + i, convert(red));
      store(planes.green + i, convert(green));
      store(planes.blue + i, convert(blue));
    }
  }

 private:
  using U16 = typename Isa::U16;
  using Wide = typename Isa::Wide;  // It has two vectors of 32-bit items, `low` and `high`.
  static constexpr size_t kBlocks = sizeof(U16) / 16;

  static U16 load(const uint8_t* from) {
    U16 value;
    std::memcpy(&value, from, sizeof value);
    return value;
  }

  template <class V>
  static void store(void* to, V value) {
    std::memcpy(to, &value, sizeof value);
  }

  static Wide plus(Wide a, Wide b) { return {a.low + b.low, a.high + b.high}; }
  static Wide minus(Wide a, Wide b) { return {a.low - b.low, a.high - b.high}; }

  // This is `inverse_dct` of idct.h, across the vectors.
  template <int kShift>
  [[gnu::always_inline]] static void pass(U16 (&v)[8]) {
    const auto rounded = [](U16 value) {
      return Isa::weigh(value, 1 << kCosineBits, U16{} + 256, 1 << (kShift - 9));
    };
    const Wide sum = rounded(v[0] + v[4]);
    const Wide difference = rounded(v[0] - v[4]);
    const Wide major = Isa::weigh(v[2], 4433 + 6270, v[6], 4433);
    const Wide minor = Isa::weigh(v[2], 4433, v[6], 4433 - 15137);
    const U16 a = v[3] + v[7];
    const U16 b = v[1] + v[5];
    const Wide turned_a = Isa::weigh(a, 9633 - 16069, b, 9633);
    const Wide turned_b = Isa::weigh(a, 9633, b, 9633 - 3196);
    const Wide odd[] = {plus(Isa::weigh(v[1], 12299 - 7373, v[7], -7373), turned_b),
                        plus(Isa::weigh(v[3], 25172 - 20995, v[5], -20995), turned_a),
                        plus(Isa::weigh(v[3], -20995, v[5], 16819 - 20995), turned_b),
                        plus(Isa::weigh(v[1], -7373, v[7], 2446 - 7373), turned_a)};
    const auto finish = [&](int i, Wide even) {
      v[i] = Isa::template descale<kShift>(plus(even, odd[i]));
      v[7 - i] = Isa::template descale<kShift>(minus(even, odd[i]));
    };
    finish(0, plus(sum, major));
    finish(3, minus(sum, major));
    finish(1, plus(difference, minor));
    finish(2, minus(difference, minor));
  }

  // Three perfect shuffles of eight rows transpose them.
  [[gnu::always_inline]] static void shuffle(U16 (&v)[8]) {
    const auto a = Isa::template zip<16>(v[0], v[4]);
    const auto b = Isa::template zip<16>(v[1], v[5]);
    const auto c = Isa::template zip<16>(v[2], v[6]);
    const auto d = Isa::template zip<16>(v[3], v[7]);
    v[0] = a.low, v[1] = a.high, v[2] = b.low, v[3] = b.high;
    v[4] = c.low, v[5] = c.high, v[6] = d.low, v[7] = d.high;
  }

  // Returns zero unless the top row is so large that libjpeg-turbo's shortcut for flat blocks would
  // wrap round, which takes a damaged file.
  [[gnu::always_inline]] static U16 transform(BlockRow blocks, size_t n, const U16 (&factors)[8],
                                              uint8_t* out, ptrdiff_t stride) {
    U16 v[8];
    Isa::load_rows(blocks, n, v);
#pragma GCC unroll 8
    for (size_t y = 0; y < 8; ++y) v[y] *= factors[y];
    const U16 overflows = (v[0] + (1 << (15 - kSpareBits))) >> (16 - kSpareBits);
    pass<kColumnShift>(v);
    shuffle(v);
    shuffle(v);
    shuffle(v);
    pass<kRowShift>(v);

    // The vectors now hold columns, which are transposed as bytes.
    const auto levels = [&](int x) { return Isa::to_signed_bytes(v[x], v[x + 2]) ^ 0x8080; };
    const auto left = Isa::template zip<8>(levels(0), levels(1));
    const auto right = Isa::template zip<8>(levels(4), levels(5));
    const auto lefts = Isa::template zip<16>(left.low, left.high);
    const auto rights = Isa::template zip<16>(right.low, right.high);
    const auto upper = Isa::template zip<32>(lefts.low, rights.low);
    const auto lower = Isa::template zip<32>(lefts.high, rights.high);
    Isa::store_rows(upper.low, out, out + stride);
    Isa::store_rows(upper.high, out + 2 * stride, out + 3 * stride);
    Isa::store_rows(lower.low, out + 4 * stride, out + 5 * stride);
    Isa::store_rows(lower.high, out + 6 * stride, out + 7 * stride);
    return overflows;
  }
};

}  // namespace turboloader
