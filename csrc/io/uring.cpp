#include "io/uring.h"

#if __has_include(<linux/io_uring.h>)
#include <linux/io_uring.h>
#endif

#ifndef IORING_FEAT_RW_CUR_POS  // It came with plain reads, in Linux 5.6.

std::unique_ptr<turboloader::Uring> turboloader::Uring::create() { return nullptr; }

#else

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <string_view>

#include "io/file.h"

namespace turboloader {
namespace {

class Mapping {
 public:
  Mapping(int descriptor, size_t size, off_t part)
      : data_(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, part)),
        size_(size) {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() {
    if (is_valid()) munmap(data_, size_);
  }

  bool is_valid() const { return data_ != MAP_FAILED; }

  template <class T = uint32_t>
  T* at(size_t offset) const {
    return reinterpret_cast<T*>(static_cast<uint8_t*>(data_) + offset);
  }

 private:
  void* data_;
  size_t size_;
};

class LinuxUring : public Uring {
 public:
  LinuxUring(int descriptor, const io_uring_params& layout)
      : descriptor_(descriptor),
        layout_(layout),
        rings_(descriptor,
               std::max(layout.sq_off.array + layout.sq_entries * sizeof(uint32_t),
                        layout.cq_off.cqes + layout.cq_entries * sizeof(io_uring_cqe)),
               IORING_OFF_SQ_RING),
        requests_(descriptor, layout.sq_entries * sizeof(io_uring_sqe), IORING_OFF_SQES) {}

  bool is_valid() const {
    return (layout_.features & IORING_FEAT_RW_CUR_POS) != 0 && rings_.is_valid() &&
           requests_.is_valid();
  }

  bool read(Read* reads, size_t count) override {
    uint32_t tail = *rings_.at(layout_.sq_off.tail);
    for (uint32_t i = 0; i < count; ++i) {
      io_uring_sqe& request = requests_.at<io_uring_sqe>(0)[i] = {};
      request.opcode = IORING_OP_READ;
      request.fd = reads[i].descriptor;
      request.off = reads[i].offset;
      request.addr = reinterpret_cast<uintptr_t>(reads[i].out);
      request.len = reads[i].size;
      request.user_data = i;
      rings_.at(layout_.sq_off.array)[tail++ % layout_.sq_entries] = i;
    }
    __atomic_store_n(rings_.at(layout_.sq_off.tail), tail, __ATOMIC_RELEASE);

    const long started = std::max(enter(count, 0), 0L);
    for (long left = started; (left -= collect(reads)) > 0;) enter(0, left);
    return started == static_cast<long>(count);
  }

 private:
  long enter(size_t to_start, size_t to_await) const {
    return syscall(SYS_io_uring_enter, descriptor_.number(), to_start, to_await,
                   IORING_ENTER_GETEVENTS, nullptr, size_t{0});
  }

  long collect(Read* reads) const {
    const uint32_t head = *rings_.at(layout_.cq_off.head);
    const uint32_t tail = __atomic_load_n(rings_.at(layout_.cq_off.tail), __ATOMIC_ACQUIRE);
    for (uint32_t i = head; i != tail; ++i) {
      const auto& result = rings_.at<io_uring_cqe>(layout_.cq_off.cqes)[i % layout_.cq_entries];
      Read& read = reads[result.user_data];
      read.is_done = result.res == static_cast<int32_t>(read.size);
    }
    __atomic_store_n(rings_.at(layout_.cq_off.head), tail, __ATOMIC_RELEASE);
    return static_cast<long>(tail - head);
  }

  Descriptor descriptor_;
  io_uring_params layout_;
  Mapping rings_;
  Mapping requests_;
};

}  // namespace

std::unique_ptr<Uring> Uring::create() {
  static const char* const setting = std::getenv("TURBOLOADER_IO_URING");  // NOLINT: read once
  static const bool is_off = setting != nullptr && std::string_view(setting) == "0";
  io_uring_params layout{};
  const long descriptor = is_off ? -1 : syscall(SYS_io_uring_setup, kMaxReads, &layout);
  if (descriptor < 0) return nullptr;
  auto ring = std::make_unique<LinuxUring>(static_cast<int>(descriptor), layout);
  return ring->is_valid() ? std::move(ring) : nullptr;
}

}  // namespace turboloader

#endif
