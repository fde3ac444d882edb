// The disk cache holds ranges of remote objects, by the version that they came from. For objects
// that are read without knowing their version, it also holds the version that was last seen. An
// object's absence is not kept: it may have been a server's slip.
#pragma once

#include <chrono>

#include "base/random.h"
#include "io/remote.h"

namespace turboloader::remote {

class DiskCopies {
 public:
  struct SeenVersion {
    FileVersion version;
    int64_t time;
  };

  DiskCopies(const Store& store, Bytes path)
      : disk_(*store.disk), object_(Key{store.realm}.with(plain_url(path))) {}

  std::optional<SeenVersion> last_seen() const {
    const std::optional<std::string> entry = disk_.find({object_.value, sizeof(SeenVersion)});
    if (!entry || entry->size() != sizeof(SeenVersion)) return std::nullopt;
    return load<SeenVersion>(data_of(*entry));
  }

  void record_seen(const FileVersion& version) const {
    const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
    const SeenVersion seen{version, now.count()};
    disk_.keep({object_.value, sizeof seen}, {reinterpret_cast<const char*>(&seen), sizeof seen});
  }

  bool holds(const FileVersion& version, uint64_t offset, uint64_t size) const {
    return disk_.holds(subject(version, offset, size));
  }

  std::optional<std::string> find(const FileVersion& version, uint64_t offset,
                                  uint64_t size) const {
    return disk_.find(subject(version, offset, size));
  }

  void keep(const FileVersion& version, uint64_t offset, Bytes data) const {
    disk_.keep(subject(version, offset, data.size()), data);
  }

 private:
  Fingerprint subject(const FileVersion& version, uint64_t offset, uint64_t size) const {
    return {object_.with(version.size).with(version.tag).with(offset).value, size};
  }

  ContentCache& disk_;
  Key object_;
};

}  // namespace turboloader::remote
