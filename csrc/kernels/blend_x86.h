// The `blend` kernel for AVX2 and AVX-512; see "22-bit weights" in kernels.h.
#pragma once

#include <immintrin.h>

#include <cstring>

#include "kernels/kernels.h"

namespace turboloader {

// `Isa` names the intrinsics of one width. A line must fill at least one vector.
template <class Isa>
class X86Blend {
 public:
  static void run(const uint8_t* lines, ptrdiff_t stride, size_t width, const Filter& filter,
                  uint8_t* out) {
    for (size_t i = 0; i < filter.outputs; ++i, out += width) {
      const Tap tap = filter.taps[i];
      const uint8_t* first = lines + tap.first * stride;
      const int32_t* weights = filter.weights + tap.weights;
      if (tap.count == 1 && weights[0] == 1 << kWeightBits) {
        std::memcpy(out, first, width);
      } else if (tap.count == 2) {
        blend_line(first, stride, width, weights, 2, out);
      } else if (tap.count == 3) {
        blend_line(first, stride, width, weights, 3, out);
      } else if (tap.count == 4) {
        blend_line(first, stride, width, weights, 4, out);
      } else {
        blend_line(first, stride, width, weights, tap.count, out);
      }
    }
  }

 private:
  using Vector = typename Isa::Vector;
  using U16 = typename Isa::U16;
  using U32 = typename Isa::U32;

  template <class V>
  static Vector raw(V v) {
    return reinterpret_cast<Vector>(v);
  }

  static Vector load(const uint8_t* from) {
    Vector value;
    std::memcpy(&value, from, sizeof value);
    return value;
  }

  // Repeats four bytes of each lane, which `places` names from the last to the first. 0x80 is a
  // zero.
  static Vector repeat(Vector bytes, uint32_t places) {
    return Isa::pick(bytes, raw(U32{} + places));
  }

  // Adding this to a weight leaves `high` in its third byte.
  static Vector with_carry(Vector weights) { return raw(reinterpret_cast<U32>(weights) + 0x8000); }

  // Sums holds the weighted sums of half a vector of levels, for the two parts of the weights.
  // Those of the low parts take 32 bits, so the levels at even and at odd places have a vector
  // each.
  struct Sums {
    U16 high{};
    U32 even{};
    U32 odd{};

    // Each 16-bit element of `levels` has a byte from each of two lines. Each 64-bit element of
    // `weights` has the weights of both.
    void add_two(Vector levels, Vector weights) {
      const Vector evens = Isa::in_each_lane(
          _mm_setr_epi8(0, -1, 1, -1, 4, -1, 5, -1, 8, -1, 9, -1, 12, -1, 13, -1));
      const Vector odds = Isa::in_each_lane(
          _mm_setr_epi8(2, -1, 3, -1, 6, -1, 7, -1, 10, -1, 11, -1, 14, -1, 15, -1));
      const Vector low = repeat(weights, 0x05040100);
      add(Isa::weigh_bytes(levels, repeat(with_carry(weights), 0x06020602)),
          Isa::weigh_shorts(Isa::pick(levels, evens), low),
          Isa::weigh_shorts(Isa::pick(levels, odds), low));
    }

    // Each 16-bit element of `levels` is a level, and each 32-bit element of `weight` is the
    // weight.
    void add_one(Vector levels, Vector weight) {
      add(Isa::weigh_bytes(levels, repeat(with_carry(weight), 0x02020202)),
          Isa::weigh_shorts(levels, repeat(weight, 0x80800100)),
          Isa::weigh_shorts(levels, repeat(weight, 0x01008080)));
    }

    void add(Vector to_high, Vector to_even, Vector to_odd) {
      high += reinterpret_cast<U16>(to_high);
      even += reinterpret_cast<U32>(to_even);
      odd += reinterpret_cast<U32>(to_odd);
    }

    // Returns the rounded levels in 16 bits each. The multiplication is a shift that rounds.
    Vector levels() const {
      const auto carried = reinterpret_cast<U16>(Isa::alternate(raw(even >> 16), raw(odd)));
      return Isa::scaled(raw(high + carried), raw(U16{} + (1 << (31 - kWeightBits))));
    }
  };

  // Inlined where `count` is a constant, this unrolls and splits the weights once for the line.
  [[gnu::always_inline]] static void blend_line(const uint8_t* __restrict lines, ptrdiff_t stride,
                                                size_t width, const int32_t* __restrict weights,
                                                int count, uint8_t* __restrict out) {
    const size_t last = width - sizeof(Vector);
    for (size_t next = 0; next < width; next += sizeof(Vector)) {
      const size_t x = next < last ? next : last;  // May overlap.
      Sums left;
      Sums right;
      int k = 0;
      for (; k + 1 < count; k += 2) {
        int64_t pair = 0;
        std::memcpy(&pair, weights + k, sizeof pair);
        const Vector first = load(lines + k * stride + x);
        const Vector second = load(lines + (k + 1) * stride + x);
        left.add_two(Isa::zip_low(first, second), Isa::all(pair));
        right.add_two(Isa::zip_high(first, second), Isa::all(pair));
      }
      if (k < count) {
        const Vector odd_one = load(lines + k * stride + x);
        left.add_one(Isa::zip_low(odd_one, Vector{}), Isa::all(weights[k]));
        right.add_one(Isa::zip_high(odd_one, Vector{}), Isa::all(weights[k]));
      }
      const Vector levels = Isa::to_levels(left.levels(), right.levels());
      std::memcpy(out + x, &levels, sizeof levels);
    }
  }
};

}  // namespace turboloader
