#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "io/remote.h"

namespace turboloader::remote {

// A Session is one thread's access to remote objects.
class Session {
 public:
  // Without `reads` it makes its own, if it ever needs any.
  explicit Session(std::shared_ptr<Reads> reads = nullptr, std::function<void()> while_waiting = {})
      : reads_(std::move(reads)), while_waiting_(std::move(while_waiting)) {}

  Reads& reads() { return *(reads_ ? reads_ : reads_ = std::make_shared<Reads>(false)); }

  // On a thread that reads ahead, all that it wants or waits for is held until `let_go`.
  void start_holding() { is_holding_ = true; }
  void hold(TransferPtr transfer) { held_.push_back(std::move(transfer)); }
  void start(Priority priority = {}) {
    if (!held_.empty()) reads().start(held_, priority);
  }
  std::vector<TransferPtr> let_go() { return std::exchange(held_, {}); }

  const Answer& await(const TransferPtr& transfer) {
    if (is_holding_) hold(transfer);
    return reads().await(transfer, while_waiting_);
  }

  // On any other thread, what is wanted is held for as long as one of these lives.
  class Holding {
   public:
    explicit Holding(Session& session) : session_(session) {}
    Holding(const Holding&) = delete;
    Holding& operator=(const Holding&) = delete;
    ~Holding() {
      if (!session_.is_holding_) session_.held_.clear();
    }

   private:
    Session& session_;
  };

  uint64_t local_bytes = 0;  // The system was asked to read so many bytes ahead.

 private:
  std::shared_ptr<Reads> reads_;
  std::function<void()> while_waiting_;
  std::vector<TransferPtr> held_;
  bool is_holding_ = false;
};

}  // namespace turboloader::remote
