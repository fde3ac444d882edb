// An Engine loads the batches of one epoch:
//
//   Engine engine(plan, workers, depth);   starts the workers, which sleep
//   engine.submit(batch_indices);          queues a batch, up to `depth` batches ahead
//   engine.next(timeout);                  returns the oldest batch, once it is finished
//   engine.stop();                         ends the workers at any point, as the destructor does
//
// Submitting puts one task on the ring for each run of the batch. Workers take tasks in order, so
// they all help with the oldest unfinished batch. One thread at a time calls submit and next, and
// any thread may call stop.
//
// Waking a thread costs as much as a small batch, and it may take the caller's core. So while the
// workers keep up, one more is woken only when the queue is long for those that are awake. Once the
// caller has had to wait, a batch of many runs wakes a worker for each.
#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "engine/batch.h"

namespace turboloader {

class Engine {
 public:
  // With no workers, `next` does the work on its caller's thread.
  Engine(BatchPlan plan, size_t workers, size_t depth);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  void submit(BatchIndices batch_indices);

  // Returns nothing if the batch is not ready within `timeout`, or if the engine has stopped.
  std::optional<BatchResult> next(std::chrono::duration<double> timeout);

  // Ends the workers, each after the sample in hand. One that takes long over it, in a user's
  // callable or on a hung disk, is not waited for: it ends by itself and frees what is left.
  void stop();

 private:
  class Shared;

  std::shared_ptr<Shared> shared_;
  int64_t process_;
};

}  // namespace turboloader
