#include "kernels/crc32c.h"

#include <array>

#include "base/cpu.h"
#include "kernels/kernels.h"

#ifdef __x86_64__
#include <nmmintrin.h>
#define TURBOLOADER_CRC_TARGET gnu::target("sse4.2")
#elif defined(__aarch64__)
#define TURBOLOADER_CRC_TARGET
#endif

namespace turboloader {
namespace {

using CrcTable = std::array<uint32_t, 256>;

// Table k gives a byte's effect on the checksum once k more bytes have followed it.
constexpr std::array<CrcTable, 8> kSlices = [] {
  std::array<CrcTable, 8> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (CrcTable& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82f63b78;
      table[byte] = crc;
    }
  }
  return tables;
}();

constexpr uint32_t add_byte(uint32_t crc, uint8_t byte) {
  return crc >> 8 ^ kSlices[0][(crc ^ byte) & 255];
}

uint32_t add_tail(uint32_t crc, Bytes bytes) {
  for (const char byte : bytes) crc = add_byte(crc, byte);
  return crc;
}

#ifdef TURBOLOADER_CRC_TARGET

#ifdef __x86_64__
bool has_instruction() { return __builtin_cpu_supports("sse4.2") != 0; }

[[TURBOLOADER_CRC_TARGET]] uint32_t add_word(uint32_t crc, const uint8_t* data) {
  return static_cast<uint32_t>(_mm_crc32_u64(crc, load<uint64_t>(data)));
}
#else
bool has_instruction() { return cpu::has_arm_crc(); }

// GCC and Clang disagree on how to enable the intrinsic for one function.
uint32_t add_word(uint32_t crc, const uint8_t* data) {
  asm(".arch_extension crc\ncrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(load<uint64_t>(data)));
  return crc;
}
#endif

constexpr size_t kLane = 1024;

// The effect of kLane zero bytes on each byte of a checksum. It is linear in the checksum's bits.
constexpr std::array<CrcTable, 4> kSkips = [] {
  std::array<CrcTable, 4> tables{};
  for (int bit = 0; bit < 32; ++bit) {
    uint32_t crc = 1U << bit;
    for (size_t i = 0; i < kLane; ++i) crc = add_byte(crc, 0);
    CrcTable& table = tables[bit / 8];
    const size_t top = size_t{1} << bit % 8;
    for (size_t rest = 0; rest < top; ++rest) table[top + rest] = table[rest] ^ crc;
  }
  return tables;
}();

uint32_t skip_lane(uint32_t crc) {
  return kSkips[0][crc & 255] ^ kSkips[1][crc >> 8 & 255] ^ kSkips[2][crc >> 16 & 255] ^
         kSkips[3][crc >> 24];
}

// The instruction takes three cycles, but one can start in each: so three lanes run at once.
[[TURBOLOADER_CRC_TARGET]] uint32_t crc32c_hardware(Bytes bytes) {
  uint32_t crc = UINT32_MAX;
  for (; bytes.size() >= 3 * kLane; bytes.remove_prefix(3 * kLane)) {
    uint32_t second = 0;
    uint32_t third = 0;
    for (const uint8_t* data = data_of(bytes); data != data_of(bytes) + kLane; data += 8) {
      crc = add_word(crc, data);
      second = add_word(second, data + kLane);
      third = add_word(third, data + 2 * kLane);
    }
    crc = skip_lane(skip_lane(crc) ^ second) ^ third;
  }
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) crc = add_word(crc, data_of(bytes));
  return ~add_tail(crc, bytes);
}

#endif

}  // namespace

uint32_t crc32c_scalar(Bytes bytes) {
  uint32_t crc = UINT32_MAX;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    const uint64_t word = load<uint64_t>(data_of(bytes)) ^ crc;
    crc = 0;
    for (size_t i = 0; i < 8; ++i) crc ^= kSlices[7 - i][word >> 8 * i & 255];
  }
  return ~add_tail(crc, bytes);
}

uint32_t crc32c(Bytes bytes) {
#ifdef TURBOLOADER_CRC_TARGET
  static const bool use_hardware = has_instruction() && Bytes(active_kernels().name) != "scalar";
  if (use_hardware) return crc32c_hardware(bytes);
#endif
  return crc32c_scalar(bytes);
}

}  // namespace turboloader
