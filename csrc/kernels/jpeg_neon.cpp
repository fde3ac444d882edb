#include "kernels/jpeg_vector.h"
#include "kernels/lanes.h"

namespace turboloader::simd {
namespace {

struct Neon {
  using U16 = simd::U16;
  using Both = Halves<U16>;
  using Wide = Halves<U32>;

  static int16x8_t signed_of(U16 v) { return as<int16x8_t>(v); }

  template <int kBits>
  static Both zip(U16 a, U16 b) {
    if constexpr (kBits == 8) {
      return as<Both>(vzipq_u8(as<uint8x16_t>(a), as<uint8x16_t>(b)));
    } else if constexpr (kBits == 16) {
      return as<Both>(vzipq_s16(signed_of(a), signed_of(b)));
    } else {
      return as<Both>(vzipq_u32(as<uint32x4_t>(a), as<uint32x4_t>(b)));
    }
  }

  static Wide weigh(U16 a, int16_t j, U16 b, int16_t k) {
    const auto half = [=](int16x4_t x, int16x4_t y) {
      return as<U32>(vmlal_n_s16(vmull_n_s16(x, j), y, k));
    };
    return {half(vget_low_s16(signed_of(a)), vget_low_s16(signed_of(b))),
            half(vget_high_s16(signed_of(a)), vget_high_s16(signed_of(b)))};
  }

  template <int kBits>
  static U16 descale(Wide v) {
    const auto half = [](U32 x) { return vqmovn_s32(vshrq_n_s32(as<int32x4_t>(x), kBits)); };
    return as<U16>(vcombine_s16(half(v.low), half(v.high)));
  }

  static U16 scaled(U16 v, int16_t k) { return as<U16>(vqrdmulhq_n_s16(signed_of(v), k)); }

  static U16 to_signed_bytes(U16 a, U16 b) {
    return as<U16>(vcombine_s8(vqmovn_s16(signed_of(a)), vqmovn_s16(signed_of(b))));
  }

  static U16 to_levels(U16 a, U16 b) {
    return as<U16>(vcombine_u8(vqmovun_s16(signed_of(a)), vqmovun_s16(signed_of(b))));
  }

  static Both widen(U16 v) { return simd::widen(as<U8>(v)); }
  static U16 spread(const uint8_t* bytes) { return as<U16>(vmovl_u8(vld1_u8(bytes))); }

  static bool is_zero(U16 v) {
    return vget_lane_u64(vreinterpret_u64_u8(vqmovn_u16(as<uint16x8_t>(v))), 0) == 0;
  }

  [[gnu::always_inline]] static void load_rows(BlockRow blocks, size_t n, U16 (&rows)[8]) {
    pick_rows(rows, [block = blocks[n]](size_t run, const uint8_t* places) {
      return as<U16>(pick(block + 8 * run, load<U8>(places)));
    });
  }

  static void store_rows(U16 v, uint8_t* upper, uint8_t* lower) {
    vst1_u8(upper, vget_low_u8(as<uint8x16_t>(v)));
    vst1_u8(lower, vget_high_u8(as<uint8x16_t>(v)));
  }
};

}  // namespace

void transform_blocks(BlockRow blocks, size_t count, const uint16_t* quantization, uint8_t* out,
                      ptrdiff_t stride) {
  JpegKernels<Neon>::transform_blocks(blocks, count, quantization, out, stride);
}

void upsample(const uint8_t* near, const uint8_t* far, size_t count, uint8_t* out) {
  JpegKernels<Neon>::upsample(near, far, count, out);
}

void ycc_to_rgb(Rgb planes, size_t count) { JpegKernels<Neon>::ycc_to_rgb(planes, count); }

}  // namespace turboloader::simd
