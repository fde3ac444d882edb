// Every kernel begins with this code; see "the way through the GPU" in operations.h.
//
// A kernel may not count on the number of threads in its block, beyond the most that it declares.
// That lets the tests run it on a CPU, in blocks of one thread.
#pragma once

#include "gpu/operations.h"

namespace turboloader::gpu {

template <class Op>
constexpr int kThreads = 0;

#define TURBOLOADER_THREADS(Op, name, file, threads, items) \
  template <>                                               \
  inline constexpr int kThreads<Op> = threads;
TURBOLOADER_GPU_KERNELS(TURBOLOADER_THREADS)

// This many blocks should fit on one multiprocessor, which limits the kernel's registers. 0 leaves
// it to the compiler.
template <class Op>
constexpr int kBlocksAtOnce = 0;

// The values of one pixel.
template <class T>
struct Pixel {
  T* first;
  int step;

  T& operator[](int channel) const { return first[channel * step]; }
};

template <class T>
struct Image : View {
  T* data;

  Pixel<T> operator()(int x, int y) const { return {data + at(x, y), channel_step}; }
};

// Calls `use(i)` for each i below `count`, among the threads of this block.
template <class Use>
void in_block(int count, Use use) {
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += blockDim.x) use(i);
}

// Work is one block's share of a task.
template <class Op>
struct Work {
  Op* op;
  uint8_t* in;
  uint8_t* out;
  int block;
  int blocks;

  template <class T>
  T* operator[](List<T> list) const {
    return reinterpret_cast<T*>(reinterpret_cast<uint8_t*>(op) + list.offset);
  }

  template <class T = uint8_t>
  Image<const T> input() const {
    return {op->in, reinterpret_cast<const T*>(in)};
  }

  template <class T = uint8_t>
  Image<T> output() const {
    return {op->out, reinterpret_cast<T*>(out)};
  }

  struct Range {
    int begin;  // This is the thread's own first item.
    int end;
  };

  // The blocks share `count` items in runs of whole warps.
  Range share(int count) const {
    const unsigned length = ((count - 1U) / blocks / 32 + 1) * 32;
    const unsigned begin = block * length;
    return {static_cast<int>(begin + threadIdx.x),
            static_cast<int>(min(begin + length, static_cast<unsigned>(count)))};
  }

  template <class Use>
  void each(int count, Use use) const {
    const Range range = share(count);
#pragma unroll 1
    for (int i = range.begin; i < range.end; i += blockDim.x) use(i);
  }

  // Calls `use(x, y)`.
  template <class Use>
  void each_pixel(const View& view, Use use) const {
    const Range range = share(view.pixels());
    const int width = view.width;
    const int across = blockDim.x % width;
    const int down = blockDim.x / width;
    int x = range.begin % width;
    int y = range.begin / width;
    for (int i = range.begin; i < range.end; i += blockDim.x) {
      use(x, y);
      x += across;
      y += down + (x >= width ? 1 : 0);
      x -= x >= width ? width : 0;
    }
  }
};

template <class Op>
Work<Op> find_work(uint8_t* staging, uint8_t* scratch, uint8_t* batch, uint32_t list) {
  const uint32_t offset = reinterpret_cast<const uint32_t*>(staging + list)[blockIdx.x];
  const KernelTask task = *reinterpret_cast<const KernelTask*>(staging + offset);
  const auto find = [=](const Address& place) {
    const Space space = place.space;
    return (space == Space::kStaging   ? staging
            : space == Space::kScratch ? scratch
                                       : batch) +
           place.offset;
  };
  return {reinterpret_cast<Op*>(staging + task.operation), find(task.in), find(task.out),
          static_cast<int>(blockIdx.x - task.first_block), static_cast<int>(task.blocks)};
}

// Calls `use(T{})`, with the type of an image that is not yet in its final form.
template <class Use>
void with_pixel_type(Type type, Use use) {
  if (type == Type::kUint8) return use(uint8_t{});
  if (type == Type::kUint16) return use(uint16_t{});
  if (type == Type::kInt16) return use(int16_t{});
  use(float{});
}

inline int clamp(int value, int least, int most) { return min(max(value, least), most); }

// Clamps to the range of T, and then rounds towards zero.
template <class T>
T truncated(float value) {
  if constexpr (sizeof(T) == sizeof(float)) {
    return value;
  } else {
    constexpr int kSpan = 1 << 8 * sizeof(T);
    constexpr int kLeast = static_cast<T>(-1) < T{} ? -kSpan / 2 : 0;
    return static_cast<T>(fminf(fmaxf(value, kLeast), kLeast + kSpan - 1));
  }
}

}  // namespace turboloader::gpu

// Defines the kernel `name`. The body that follows has `work`.
#define TURBOLOADER_KERNEL(Op, name)                                            \
  static void name##_body(const Work<Op>& work);                                \
  extern "C" __global__ void __launch_bounds__(kThreads<Op>, kBlocksAtOnce<Op>) \
      name(uint8_t* staging, uint8_t* scratch, uint8_t* batch, uint32_t list) { \
    name##_body(find_work<Op>(staging, scratch, batch, list));                  \
  }                                                                             \
  static void name##_body(const Work<Op>& work)
