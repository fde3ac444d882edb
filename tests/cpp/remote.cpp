#include <doctest.h>

#include <thread>

#include "dice.h"
#include "engine/engine.h"
#include "engine/read_ahead.h"
#include "formats/arrays/file_grid.h"
#include "formats/arrays/windowing.h"

namespace turboloader {
namespace {

// Answers each list of calls late, on a thread of its own, and last to first.
class SlowStore {
 public:
  explicit SlowStore(std::string content) : content_(std::move(content)) {}

  void start(std::vector<remote::MergedRequest> requests, const std::shared_ptr<SlowStore>& self) {
    std::thread([self, requests = std::move(requests)] {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      for (auto outgoing = requests.rbegin(); outgoing != requests.rend(); ++outgoing) {
        const remote::Request& request = outgoing->request;
        self->bytes += request.size;
        outgoing->finish(
            {self->content_.substr(request.offset, request.size), request.version, {}, 0});
      }
    }).detach();
  }

  std::atomic<uint64_t> bytes{0};

 private:
  std::string content_;
};

}  // namespace

TEST_CASE("read-ahead and workers fetch each row once between them, whatever the budget") {
  constexpr uint64_t kRows = 600;
  constexpr uint64_t kRowBytes = 2000;
  constexpr uint64_t kBatch = 50;
  const std::vector<uint8_t> content = Dice(1).bytes(kRows * kRowBytes);
  const auto store = std::make_shared<SlowStore>(std::string(content.begin(), content.end()));
  const auto start = [store](std::vector<remote::MergedRequest> requests) {
    store->start(std::move(requests), store);
  };
  remote::set_host(
      {[start](const std::string&) { return remote::Store{start, nullptr, 0}; }, [] {}});

  GridLayout layout;
  layout.shape = layout.chunk_shape = {kRows, kRowBytes};
  layout.strides = {kRowBytes, 1};
  layout.chunk_bytes = content.size();
  layout.fill = "x";
  const FileRef file("test+00000000://object", FileVersion{content.size(), 1}, 1);
  const auto grid = std::make_shared<TableGrid>(layout, Chain(), file,
                                                TableGrid::ChunkTable{{0, 0, content.size(), 0}});
  WindowGrid windows;
  windows.window = windows.stride = {1};
  windows.counts = {kRows};
  windows.single_rows = true;
  const auto field = std::make_shared<PlainField>(
      std::make_shared<Windowing>(std::vector<std::shared_ptr<const Grid>>{grid}, windows));

  for (const uint64_t budget : {uint64_t{1} << 30, 100 * kRowBytes, uint64_t{1}}) {
    BatchPlan plan;
    plan.outputs.push_back({field, 0, std::make_shared<BufferPool>(2), nullptr, std::nullopt});
    plan.dataset_size = kRows;
    ReadAhead read_ahead({field}, plan.read_options, budget);
    Engine engine(plan, 3, 1);
    std::vector<std::vector<uint64_t>> batches(kRows / kBatch);
    for (uint64_t i = 0; i < kRows; ++i) batches[i / kBatch].push_back(i * 7 % kRows);
    store->bytes = 0;
    for (size_t n = 0; n < batches.size(); ++n) read_ahead.submit(n, batches[n]);
    for (size_t n = 0; n < batches.size(); ++n) {
      engine.submit({batches[n], batches[n]});
      const BatchResult result = engine.next(std::chrono::seconds(60)).value_or(BatchResult());
      read_ahead.release_before(n + 1);
      const uint8_t* rows = std::get<Array>(result.outputs.at(0)).data.get();
      for (size_t row = 0; row < kBatch; ++row) {
        REQUIRE(std::memcmp(rows + row * kRowBytes, &content[batches[n][row] * kRowBytes],
                            kRowBytes) == 0);
      }
    }
    if (budget > content.size()) CHECK(store->bytes < content.size() * 11 / 10);
  }
}

}  // namespace turboloader
