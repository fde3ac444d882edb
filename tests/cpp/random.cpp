#include "base/random.h"

#include <doctest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "base/permutation.h"
#include "transforms/steps.h"

namespace turboloader {

TEST_CASE("a permutation takes every index once") {
  for (const uint64_t size : {1, 2, 3, 1024, 1025, 2048, 2049, 50000}) {
    const Permutation permutation(size, Key{size});
    std::vector<bool> seen(size);
    for (uint64_t i = 0; i < size; ++i) seen.at(permutation[i]) = true;
    CHECK(std::count(seen.begin(), seen.end(), true) == static_cast<ptrdiff_t>(size));
  }
}

TEST_CASE("a permutation gives many values at once as it gives each") {
  for (const uint64_t size : {1, 1024, 1025, 2049, 50001}) {
    const Permutation permutation(size, Key{size});
    std::vector<uint64_t> values(size);
    std::iota(values.begin(), values.end(), 0);
    permutation.apply(values.data(), values.size());
    for (uint64_t i = 0; i < size; ++i) REQUIRE(values[i] == permutation[i]);
  }
}

TEST_CASE("log-uniform draws agree with the C library's functions") {
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    const double expected = std::exp(Draws({seed}).uniform(std::log(0.01), std::log(30.0)));
    REQUIRE(std::abs(Draws({seed}).log_uniform(0.01, 30) / expected - 1) < 1e-13);
  }
}

// These run on every architecture. Changing one would change the batches of every saved run.
TEST_CASE("keys, orders and crops never change") {
  CHECK(Key{1}.with(2).with("three").value == 9742856130996060412U);
  CHECK(Permutation(1000, {7})[123] == 994);
  CHECK(Permutation(10'000'000'000, {7})[123] == 4159550222);

  const steps::RandomResizedCrop step{{}, {0.08, 1}, {0.75, 4.0 / 3}, Interpolation::kBilinear};
  Key digest;
  for (uint64_t seed = 0; seed < 10000; ++seed) {
    const Rect crop = step.choose({500, 375}, Draws({seed}));
    digest = digest.with(crop.left).with(crop.top).with(crop.width).with(crop.height);
  }
  CHECK(digest.value == 9654207850513699656U);
}

}  // namespace turboloader
