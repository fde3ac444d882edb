#include "formats/chunk_cache.h"

#include <doctest.h>

#include <algorithm>
#include <thread>

#include "base/error.h"
#include "dice.h"

namespace turboloader {
namespace {

constexpr int kChunks = 100;
constexpr size_t kBytes = 4096;

// Four threads read chunks at random, and check them. Returns how many were decoded.
int race(ChunkCache& cache) {
  std::atomic<int> decoded{0};
  std::atomic<int> wrong{0};
  const auto decode = [&](uint64_t number, Chunk& chunk) {
    ++decoded;
    std::fill_n(chunk.allocate(kBytes), kBytes, static_cast<uint8_t>(number));
  };
  const auto read = [&](uint64_t seed) {
    Dice dice(seed);
    ChunkCache::Recent recent;
    for (int i = 0; i < 5000; ++i) {
      const uint64_t number = dice.between(0, kChunks - 1);
      const Chunk& chunk = recent.get(cache, {7, number, kChunks}, decode);
      wrong += chunk.data()[kBytes - 1] == number ? 0 : 1;
    }
  };
  std::array threads{std::thread(read, 1), std::thread(read, 2), std::thread(read, 3),
                     std::thread(read, 4)};
  for (std::thread& thread : threads) thread.join();
  CHECK(wrong == 0);
  return decoded;
}

}  // namespace

TEST_CASE("racing threads decode a chunk once while it fits in the cache") {
  ChunkCache cache(2 * kBytes * kChunks, 2);
  CHECK(race(cache) == kChunks);
}

TEST_CASE("a small cache evicts, and never a chunk from under its reader") {
  ChunkCache cache(5 * kBytes, 2);
  CHECK(race(cache) > 10 * kChunks);
}

TEST_CASE("a chunk that failed is tried again") {
  ChunkCache cache(kBytes, 0);
  CHECK_THROWS_AS(cache.get({1, 2}, [](uint64_t, Chunk&) { throw DataError("bad"); }), DataError);
  CHECK(cache.get({1, 2}, [](uint64_t, Chunk& chunk) { chunk.allocate(3); })->size() == 3);
}

}  // namespace turboloader
