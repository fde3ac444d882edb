#include "kernels/crc32c.h"

#include <doctest.h>

#include "dice.h"

namespace turboloader {

TEST_CASE("CRC32C gives the standard's check value") {
  CHECK(crc32c("123456789") == 0xE3069283);
  CHECK(crc32c_scalar("123456789") == 0xE3069283);
}

TEST_CASE("the CPU's CRC32C equals the reference at every length and alignment") {
  Dice dice(1);
  const std::vector<uint8_t> data = dice.bytes(40000);
  for (int round = 0; round < 600; ++round) {
    const Bytes part = as_bytes(&data[round % 9], round < 300 ? round : dice.between(0, 39000));
    REQUIRE(crc32c(part) == crc32c_scalar(part));
  }
}

}  // namespace turboloader
