#include "io/spare_bodies.h"

#include <map>
#include <mutex>

#include "base/platform.h"

namespace turboloader::remote {
namespace {

constexpr size_t kMinBodyBytes = size_t{16} << 10;
constexpr size_t kMaxSpareBytes = size_t{64} << 20;

struct Spares {
  std::multimap<size_t, std::string> by_capacity;
  size_t bytes = 0;
};

// Never destroyed: a thread that was left behind at exit may still be using it.
Spares& spares() {
  static auto& only = *new Spares;
  return only;
}

}  // namespace

std::string new_body(size_t bytes) {
  std::string body;
  if (bytes >= kMinBodyBytes) {
    const std::scoped_lock lock(platform::fork_safe_mutex());
    const auto found = spares().by_capacity.lower_bound(bytes);
    if (found != spares().by_capacity.end() && found->first - bytes <= bytes / 2) {
      spares().bytes -= found->first;
      body = std::move(spares().by_capacity.extract(found).mapped());
    }
  }
  body.clear();
  body.reserve(bytes);
  return body;
}

// When there are too many, all go, so that none of a size that is no longer wanted stays for good.
void recycle_body(std::string body) noexcept try {
  const size_t capacity = body.capacity();
  if (capacity < kMinBodyBytes || capacity > kMaxSpareBytes) return;
  Spares dropped;
  const std::scoped_lock lock(platform::fork_safe_mutex());
  if (spares().bytes + capacity > kMaxSpareBytes) std::swap(spares(), dropped);
  spares().by_capacity.emplace(capacity, std::move(body));
  spares().bytes += capacity;
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is then freed.
}

void free_spare_bodies() noexcept {
  Spares dropped;
  const std::scoped_lock lock(platform::fork_safe_mutex());
  std::swap(spares(), dropped);
}

}  // namespace turboloader::remote
