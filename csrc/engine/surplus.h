#pragma once

#include <chrono>
#include <cstdint>
#include <utility>

namespace turboloader {

// Tells when a pool has a buffer too many, as it does once a stall has made it grow.
//
// A buffer that is needed comes back just before it is lent again. If, loan after loan, one has
// been idle for most of the time between them, the pool can do without it. That guess may be wrong,
// so each time that the pool has to grow again, the next guess waits twice as long.
class Surplus {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr uint64_t kFirstPatience = 8;  // In loans.

  // The pool had no idle buffer, and now has one.
  void note_idle(Clock::time_point now) { idle_since_ = now; }

  void note_reuse(Clock::time_point now) {
    const bool was_easy = now - idle_since_ > (now - last_loan_) / 2;
    easy_loans_ = was_easy ? easy_loans_ + 1 : 0;
    last_loan_ = now;
  }

  void note_growth(Clock::time_point now) {
    if (std::exchange(has_shed_, false)) patience_ *= 2;
    easy_loans_ = 0;
    last_loan_ = now;
  }

  // Whether to free a buffer now.
  bool shed() {
    if (easy_loans_ < patience_) return false;
    easy_loans_ = 0;
    has_shed_ = true;
    return true;
  }

 private:
  Clock::time_point idle_since_;
  Clock::time_point last_loan_;
  uint64_t easy_loans_ = 0;
  uint64_t patience_ = kFirstPatience;
  bool has_shed_ = false;
};

}  // namespace turboloader
