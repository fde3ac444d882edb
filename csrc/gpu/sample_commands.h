#pragma once

#include <array>
#include <cstring>
#include <vector>

#include "base/array.h"
#include "gpu/operations.h"

namespace turboloader::gpu {

struct Kernel {
  const char* name;
  const char* file;
  uint32_t threads;
  uint32_t items;  // A block gets so many items.
};

template <class Op>
inline constexpr Kernel kKernelOf{};

#define TURBOLOADER_KERNEL_OF(Op, name, file, threads, items) \
  template <>                                                 \
  inline constexpr Kernel kKernelOf<Op>{#name, #file, threads, items};
TURBOLOADER_GPU_KERNELS(TURBOLOADER_KERNEL_OF)
#undef TURBOLOADER_KERNEL_OF

// Operations, images and scratch memory are aligned to this.
constexpr size_t kAlignment = 16;

// SampleCommands holds one sample's operations and the source that they start from, until they are
// copied into a staging buffer.
class SampleCommands {
 public:
  // Images are numbered as they are made. The source is image 0.
  struct KernelStep {
    const Kernel* kernel;
    uint32_t operation;  // This is an offset in the commands.
    uint32_t blocks;
    uint32_t in;
    uint32_t out;
  };

  void clear(ArraySpec result);

  // The source is such runs, end to end. They are borrowed.
  void add_source(Bytes run);

  // Adds a list for the next operations. Its offset counts from the start of the commands.
  template <class T>
  List<T> add_list(const T* values, size_t count) {
    return {append(values, count * sizeof(T))};
  }
  template <class T>
  List<T> add_zeros(size_t count) {
    return {append(nullptr, count * sizeof(T))};
  }

  // Adds an operation on the latest image. If `made_bytes` is not 0, it makes a new one.
  // `lists` are the members whose offsets must be made to count from the operation.
  template <class Op, class... T>
  void add(Op op, size_t items, size_t made_bytes, List<T> Op::*... lists) {
    (((op.*lists).offset -= static_cast<int32_t>(operations_.size())), ...);
    add_step(kKernelOf<Op>, append(&op, sizeof op), items, made_bytes);
  }

  const ArraySpec& result() const { return result_; }
  const std::vector<KernelStep>& steps() const { return steps_; }
  uint32_t latest_image() const { return static_cast<uint32_t>(image_bytes_.size()); }

  size_t source_offset() const { return operations_.size(); }
  size_t source_bytes() const { return source_bytes_; }
  size_t bytes() const { return source_offset() + round_up(source_bytes_ + 1, kAlignment); }
  void write(uint8_t* to) const;

  // Returns the sizes for the even and the odd images between the source and the last image.
  std::array<size_t, 2> scratch_bytes() const;

 private:
  int32_t append(const void* data, size_t bytes);
  void add_step(const Kernel& kernel, uint32_t operation, size_t items, size_t made_bytes);

  ArraySpec result_;
  std::vector<uint8_t> operations_;
  std::vector<KernelStep> steps_;
  std::vector<size_t> image_bytes_;  // These start with image 1.
  std::vector<Bytes> source_;
  size_t source_bytes_ = 0;
};

}  // namespace turboloader::gpu
