// What the targets share. A target may accept its input or throw DataError, and nothing else.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "formats/records/shard.h"
#include "kernels/crc32c.h"

namespace turboloader {

// Each target defines this.
void fuzz(Bytes input);

// Whether `action` accepted its data.
template <class Action>
bool accepts(const Action& action) {
  try {
    action();
    return true;
  } catch (const DataError&) {
    return false;
  }
}

inline void require(bool holds) {
  if (!holds) std::abort();
}

// Zero once there is no more.
inline uint8_t take_byte(Bytes& input) {
  if (input.empty()) return 0;
  const uint8_t byte = input.front();
  input.remove_prefix(1);
  return byte;
}

template <class T>
void store(std::string& bytes, size_t at, T value) {
  std::memcpy(&bytes[at], &value, sizeof(value));
}

// The first of `changes` says whether the rest go before `content`, cut it short, or are mixed in.
inline std::string changed(std::string content, Bytes changes) {
  const uint8_t how = take_byte(changes);
  if (how % 4 == 0) return std::string(changes) + content;
  if (how % 4 == 1) return content.substr(0, changes.size());
  for (size_t i = 0; i < std::min(content.size(), changes.size()); ++i) content[i] ^= changes[i];
  return content;
}

// A folder of this process's own, in memory where the system has a place for that.
class Folder {
 public:
  Folder() { std::filesystem::create_directories(path_); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  static inline int count_ = 0;
  std::filesystem::path path_ =
      (std::filesystem::exists("/dev/shm") ? "/dev/shm" : std::filesystem::temp_directory_path()) /
      ("turboloader-fuzz-" + std::to_string(::getpid()) + "-" + std::to_string(++count_));
};

inline std::string read_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

inline std::string write_file(const std::filesystem::path& path, Bytes content) {
  std::ofstream(path, std::ios::binary) << content;
  return path;
}

// The path of a file with this content, until the next call with this name.
inline std::string as_file(Bytes content, const char* name = "input") {
  static const Folder folder;
  return write_file(folder.path() / name, content);
}

inline std::unique_ptr<ReadContext> new_context() {
  constexpr uint64_t kMaxBytes = uint64_t{4} << 20;
  return std::make_unique<ReadContext>(
      ReadOptions{kMaxBytes, std::make_shared<ChunkCache>(kMaxBytes, 0)});
}

// By way of a copy, so that the sanitizers see every byte read.
inline uint32_t checksum_of(const ArrayView& value) {
  const std::vector<uint8_t> copy(value.data, value.data + value.bytes().size());
  return crc32c(as_bytes(copy.data(), copy.size()));
}

// A checksum of each of the first and last samples. A bad one has none.
inline std::vector<std::optional<uint32_t>> read_all(const ColumnReader& reader,
                                                     ReadContext& context) {
  constexpr uint64_t kEnough = 24;
  std::vector<std::optional<uint32_t>> sums;
  for (uint64_t index = 0; index < reader.size(); ++index) {
    if (index == kEnough) index = std::max(index, reader.size() - kEnough);
    std::optional<uint32_t>& sum = sums.emplace_back();
    accepts([&] {
      reader.read_ahead(index, context);
      sum = checksum_of(reader.view(index, context));
    });
  }
  return sums;
}

struct Indexed {
  Indexed(const std::string& path, const RecordFormat& format, const std::string& cache = "") {
    IndexingProgress progress;
    auto shard = std::make_shared<Shard>(path, format, cache, progress);
    summary = shard->take_summary();
    shard->span_starts();
    records = std::make_shared<Records>(std::vector<std::shared_ptr<const Shard>>{shard});
  }

  std::shared_ptr<const Records> records;
  std::string summary;
};

// Runs an action on the index of a file, unless the file is refused. The index that a scan has just
// made must itself be sound.
template <class Action>
void with_index(Bytes file, const RecordFormat& format, const Action& action) {
  std::optional<Indexed> indexed;
  try {
    indexed.emplace(as_file(file), format);
  } catch (const DataError& error) {
    require(!starts_with(error.what(), "the cached index"));
    return;
  }
  require(accepts([&] { action(*indexed); }));
}

}  // namespace turboloader
