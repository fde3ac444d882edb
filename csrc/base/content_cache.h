#pragma once

#include <optional>
#include <string>

#include "base/bytes.h"

namespace turboloader {

// Tells contents apart. It is no defence against forgery, so what it finds must still be checked.
struct Fingerprint {
  uint64_t hash = 0;
  uint64_t length = 0;
};

// A ContentCache keeps what a decoder has learned about some bytes, for whoever decodes them next.
// An entry may be lost, but it never comes back changed. All threads may use the cache at once.
class ContentCache {
 public:
  virtual ~ContentCache() = default;

  // An entry and its overhead take at most 3% of the size of the content that they describe.
  static size_t longest_entry(size_t length) {
    constexpr size_t kOverhead = 64;
    const size_t share = length / 35;
    return share > kOverhead ? share - kOverhead : 0;
  }

  virtual std::optional<std::string> find(const Fingerprint& subject) = 0;
  // Returns whether `find` is likely to succeed. It may cost less than `find`.
  virtual bool holds(const Fingerprint& subject) { return find(subject).has_value(); }
  virtual bool has_room() const = 0;
  virtual void keep(const Fingerprint& subject, Bytes entry) = 0;
};

}  // namespace turboloader
