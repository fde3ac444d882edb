#include "http/redirects.h"

#include <ctime>

#include "http/text.h"

namespace turboloader::http {
namespace {

constexpr size_t kMaxTargets = 1 << 15;
constexpr int kMaxRefusals = 3;
constexpr uint64_t kLongestSeconds = 3600;

// Signed URLs say when they expire. A tenth is taken off, for the way and for the clocks.
Clock::duration lifetime_of(Bytes url) {
  const Bytes query = Url(url).query;
  uint64_t seconds = kLongestSeconds;
  for (const Bytes name : {"X-Amz-Expires", "X-Goog-Expires"}) {
    seconds = std::min(seconds, number_in(parameter(query, name)).value_or(seconds));
  }
  if (const std::optional<uint64_t> end = number_in(parameter(query, "Expires"))) {
    seconds = std::min(seconds, *end - std::min<uint64_t>(*end, std::time(nullptr) + 1));
  }
  return std::chrono::milliseconds(seconds * 900);
}

}  // namespace

bool shares_credentials(Bytes url, Bytes other) {
  const Url from(url);
  const Url to(other);
  return lowered(from.host) == lowered(to.host) &&
         (from.scheme == to.scheme || to.scheme == "https");
}

std::optional<std::string> Redirects::find(const std::string& name) {
  const auto found = targets_.find(name);
  if (found == targets_.end() || found->second.expiry <= Clock::now()) return std::nullopt;
  return found->second.url;
}

bool Redirects::has_lapsed(const std::string& name) {
  const auto found = targets_.find(name);
  return found != targets_.end() && found->second.refusals < kMaxRefusals && !find(name);
}

void Redirects::keep(const std::string& name, const std::optional<std::string>& url) {
  const Clock::duration lifetime = url ? lifetime_of(*url) : Clock::duration::zero();
  if (!url || lifetime == Clock::duration::zero()) {
    targets_.erase(name);
    return;
  }
  if (targets_.size() >= kMaxTargets) targets_.erase(targets_.begin());
  Target& target = targets_[name];
  if (target.refusals < kMaxRefusals) target = {*url, Clock::now() + lifetime, target.refusals};
}

void Redirects::confirm(const std::string& name) {
  if (find(name)) targets_.at(name).refusals = 0;
}

void Redirects::expire(const std::string& name, const std::string& url) {
  if (find(name) != url) return;
  Target& target = targets_.at(name);
  target.expiry = Clock::now();
  ++target.refusals;
}

}  // namespace turboloader::http
