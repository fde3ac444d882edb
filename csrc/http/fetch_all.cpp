#include "http/fetch_all.h"

#include <condition_variable>
#include <mutex>

namespace turboloader::http {

std::vector<std::optional<Outcome>> fetch_all(Client& client, std::vector<Fetch> fetches,
                                              std::optional<int> tolerated,
                                              const std::function<void()>& while_waiting) {
  struct Progress {
    std::mutex mutex;
    std::condition_variable changed;
    std::vector<std::optional<Outcome>> outcomes;
    size_t missing = 0;
  };
  const auto progress = std::make_shared<Progress>();
  progress->outcomes.resize(fetches.size());
  progress->missing = fetches.size();
  const std::weak_ptr<Progress> waiter = progress;
  for (size_t n = 0; n < fetches.size(); ++n) {
    fetches[n].is_wanted = [waiter] { return !waiter.expired(); };
    fetches[n].finish = [waiter, n, tolerated](Outcome outcome) {
      const std::shared_ptr<Progress> own = waiter.lock();
      if (!own) return;
      const std::scoped_lock lock(own->mutex);
      if (own->missing == 0) return;
      const auto* const failure = std::get_if<Failure>(&outcome);
      own->missing = failure != nullptr && failure->code != tolerated ? 0 : own->missing - 1;
      own->outcomes[n] = std::move(outcome);
      if (own->missing == 0) own->changed.notify_one();
    };
  }
  client.start(std::move(fetches));

  constexpr std::chrono::milliseconds kTimeout{50};
  for (;; while_waiting()) {
    std::unique_lock lock(progress->mutex);
    if (progress->changed.wait_for(lock, kTimeout, [&] { return progress->missing == 0; }))
      return std::move(progress->outcomes);
  }
}

}  // namespace turboloader::http
