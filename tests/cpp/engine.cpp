#include "engine/engine.h"

#include <doctest.h>

#include <algorithm>
#include <future>
#include <numeric>
#include <set>
#include <thread>

#include "engine/ring.h"

namespace turboloader {
namespace {

using namespace std::chrono_literals;
using Indices = std::vector<uint64_t>;

// Sample i is four bytes of the value i. `before` runs first, and may throw or stall.
class Numbers : public Field {
 public:
  explicit Numbers(std::function<void(uint64_t)> before) : before_(std::move(before)) {}

  void load(uint64_t index, Key /*key*/, Workspace& /*workspace*/,
            const Allocate& allocate) const override {
    before_(index);
    std::fill_n(allocate({DType::kUint8, {4}}), 4, static_cast<uint8_t>(index));
  }

 private:
  std::function<void(uint64_t)> before_;
};

BatchPlan plan_of(std::function<void(uint64_t)> before, OnError on_error = OnError::kRaise) {
  const OutputSpec output{std::make_shared<Numbers>(std::move(before)), 0,
                          std::make_shared<BufferPool>(4), nullptr, std::nullopt};
  return {{output}, 100000, Key{1}, on_error, {}};
}

void all_good(uint64_t /*index*/) {}

void thirds_bad(uint64_t index) {
  if (index % 3 == 2) throw DataError("bad " + std::to_string(index));
}

BatchIndices run_of(uint64_t first, size_t count) {
  Indices indices(count);
  std::iota(indices.begin(), indices.end(), first);
  return {indices, indices};
}

BatchResult wait_for(Engine& engine) {
  std::optional<BatchResult> result = engine.next(60s);
  if (!result) throw std::runtime_error("no batch came");
  return std::move(*result);
}

BatchResult one_batch(BatchPlan plan, size_t workers, size_t count) {
  Engine engine(std::move(plan), workers, 1);
  engine.submit(run_of(0, count));
  return wait_for(engine);
}

bool rows_match_indices(const BatchResult& result) {
  const auto& array = std::get<Array>(result.outputs.at(0));
  bool match = array.spec.shape == Shape{result.indices.size(), 4};
  for (size_t i = 0; match && i < 4 * result.indices.size(); ++i) {
    match = array.data.get()[i] == static_cast<uint8_t>(result.indices[i / 4]);
  }
  return match;
}

}  // namespace

TEST_CASE("quick batches all come, however the workers fall asleep between them") {
  for (const size_t workers : {1, 3, 16}) {
    constexpr size_t kDepth = 8;
    Engine engine(plan_of(all_good), workers, kDepth);
    for (uint64_t n = 0; n < 2000; ++n) {
      if (n >= kDepth) REQUIRE(wait_for(engine).indices == run_of(n - kDepth, 5).indices);
      engine.submit(run_of(n, 5));
      if (n % 100 == 0) std::this_thread::sleep_for(1ms);
    }
  }
}

TEST_CASE("the ring is bounded, and first in first out") {
  Ring<int> ring(2);
  CHECK(!ring.pop());
  CHECK((ring.push(1) && ring.push(2) && !ring.push(3)));
  CHECK(
      (ring.pop() == 1 && ring.push(3) && ring.pop() == 2 && ring.pop() == 3 && ring.size() == 0));
}

TEST_CASE("racing consumers take every value of the ring exactly once") {
  constexpr int kCount = 50000;
  Ring<int> ring(7);
  std::vector<int> taken(kCount);
  std::atomic<int> left{kCount};
  std::vector<std::thread> consumers(4);
  for (std::thread& consumer : consumers) {
    consumer = std::thread([&] {
      while (left > 0) {
        if (const auto value = ring.pop()) {
          ++taken[*value];
          --left;
        } else {
          std::this_thread::yield();
        }
      }
    });
  }
  for (int value = 0; value < kCount; ++value) {
    while (!ring.push(value)) std::this_thread::yield();
  }
  for (std::thread& consumer : consumers) consumer.join();
  CHECK(std::count(taken.begin(), taken.end(), 1) == kCount);
}

TEST_CASE("a buffer is reused only once it is let go, and may outlive its pool") {
  auto pool = std::make_shared<BufferPool>(2);
  CHECK(!pool->acquire(100, false));
  auto first = pool->acquire(100, true);
  const uint8_t* address = first.get();
  const auto second = pool->acquire(100, true);
  CHECK(second.get() != address);
  first.reset();
  CHECK(!pool->acquire(101, false));
  CHECK(pool->acquire(60, true).get() == address);
  pool.reset();
  std::fill_n(second.get(), 100, 1);
}

TEST_CASE("a pool keeps as many idle buffers as it may, and no more") {
  auto pool = std::make_shared<BufferPool>(2);
  std::vector<std::shared_ptr<uint8_t>> held(4);
  for (auto& buffer : held) buffer = pool->acquire(100, true);
  held.clear();
  for (int i = 0; i < 100; ++i) REQUIRE(static_cast<bool>(pool->acquire(100, false)));
  const auto first = pool->acquire(100, false);
  const auto second = pool->acquire(100, false);
  CHECK(static_cast<bool>(second));
  CHECK(!pool->acquire(100, false));
}

TEST_CASE("batches come in order and stay intact while they are held") {
  for (const size_t workers : {0, 1, 2, 7}) {
    for (const size_t size : {1, 13, 700}) {
      Engine engine(plan_of(all_good), workers, 3);
      std::vector<BatchResult> held;
      for (size_t i = 0; i < 42; ++i) {
        if (i < 40) engine.submit(run_of(i * size, size));
        if (i < 2) continue;
        BatchResult result = wait_for(engine);
        REQUIRE(result.indices == run_of((i - 2) * size, size).indices);
        REQUIRE(rows_match_indices(result));
        if (i % 3 == 0) held.push_back(std::move(result));
      }
      CHECK(std::all_of(held.begin(), held.end(), rows_match_indices));
    }
  }
}

TEST_CASE("the failure that is raised is the first by row, not by time") {
  const auto slow_first = [](uint64_t index) {
    if (index == 2) std::this_thread::sleep_for(50ms);
    thirds_bad(index);
  };
  CHECK(one_batch(plan_of(slow_first), 4, 30).fatal_fault.value_or(Fault{}).cause == "bad 2");
}

TEST_CASE("skipping closes the gaps") {
  const BatchResult result = one_batch(plan_of(thirds_bad, OnError::kSkip), 3, 8);
  CHECK(result.indices == Indices{0, 1, 3, 4, 6, 7});
  CHECK(rows_match_indices(result));
  CHECK(result.faults.size() == 2);
}

TEST_CASE("replacements are good samples, and the same for any number of workers") {
  const BatchResult result = one_batch(plan_of(thirds_bad, OnError::kReplace), 7, 300);
  CHECK(result.indices == one_batch(plan_of(thirds_bad, OnError::kReplace), 0, 300).indices);
  CHECK(std::none_of(result.indices.begin(), result.indices.end(),
                     [](auto i) { return i % 3 == 2; }));
  CHECK(std::set(result.indices.begin(), result.indices.end()).size() > 290);
  CHECK(rows_match_indices(result));
  CHECK(result.faults.size() == 100);
}

TEST_CASE("a failure that is not the data's is never skipped") {
  const auto failing = [](uint64_t) { throw std::bad_alloc(); };
  const BatchResult result = one_batch(plan_of(failing, OnError::kSkip), 2, 5);
  CHECK_THROWS_AS(std::rethrow_exception(result.exception), std::bad_alloc);
}

TEST_CASE("an engine may be dropped at any point, and then holds nothing") {
  for (int round = 0; round < 100; ++round) {
    BatchPlan plan = plan_of(all_good);
    const std::weak_ptr<const Field> field = plan.outputs[0].field;
    {
      Engine engine(std::move(plan), 3, 2);
      engine.submit(run_of(0, 500));
      engine.submit(run_of(0, 500));
      if (round % 2 == 0) wait_for(engine);
    }
    REQUIRE(field.expired());
  }
}

TEST_CASE("stopping neither waits for a stuck worker nor leaves the consumer waiting") {
  const auto entered = std::make_shared<std::promise<void>>();
  std::promise<void> release;
  BatchPlan plan = plan_of([entered, released = release.get_future().share()](uint64_t) {
    entered->set_value();
    released.wait();
  });
  const std::weak_ptr<const Field> field = plan.outputs[0].field;
  {
    Engine engine(std::move(plan), 2, 1);
    auto has_entered = entered->get_future();
    engine.submit(run_of(0, 1));
    has_entered.wait();
    auto consumer = std::async(std::launch::async, [&] { return engine.next(1h).has_value(); });
    engine.stop();
    CHECK(!consumer.get());
  }
  CHECK(!field.expired());
  release.set_value();
  for (int i = 0; i < 6000 && !field.expired(); ++i) std::this_thread::sleep_for(10ms);
  CHECK(field.expired());
}

}  // namespace turboloader
