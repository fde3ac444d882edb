#include "cache/disk_cache.h"

#include <doctest.h>

#include <array>
#include <filesystem>
#include <thread>

namespace turboloader {

TEST_CASE("threads and indexes share one cache, within its limit, and get only their own entries") {
  std::string folder = std::filesystem::temp_directory_path() / "cache-XXXXXX";
  REQUIRE(::mkdtemp(folder.data()) != nullptr);
  constexpr uint64_t kLimit = 400'000;
  const auto entry_of = [](uint64_t n) { return std::string(100 + n % 50, static_cast<char>(n)); };
  const std::array indexes{std::make_shared<CacheIndex>(folder),
                           std::make_shared<CacheIndex>(folder)};

  // Counts the entries that an epoch finds, and keeps the rest.
  const auto pass = [&](uint64_t first, uint64_t count) {
    std::atomic<uint64_t> found{0};
    std::atomic<uint64_t> wrong{0};
    std::array<DiskCache, 2> stores{DiskCache(indexes[0], kLimit), DiskCache(indexes[1], kLimit)};
    std::array<std::thread, 4> threads;
    for (size_t t = 0; t < threads.size(); ++t) {
      threads[t] = std::thread([&, t] {
        for (uint64_t i = t; i < count; i += threads.size()) {
          const uint64_t n = first + i * 7919 % count;
          const auto entry = stores[t % 2].find({n, 20'000});
          found += entry ? 1 : 0;
          wrong += entry && entry != entry_of(n) ? 1 : 0;
          if (!entry) stores[t % 2].keep({n, 20'000}, entry_of(n));
        }
      });
    }
    for (std::thread& thread : threads) thread.join();
    CHECK(wrong == 0);
    uint64_t bytes = 0;
    for (const auto& file : std::filesystem::directory_iterator(folder)) bytes += file.file_size();
    CHECK(bytes < kLimit * 1.02);
    return found.load();
  };
  CHECK(pass(0, 2000) == 0);
  CHECK(pass(0, 2000) == 2000);
  CHECK(pass(10'000, 2000) == 0);
  CHECK(pass(10'000, 2000) > 1800);  // They have pushed out the older ones.
  std::filesystem::remove_all(folder);
}

}  // namespace turboloader
