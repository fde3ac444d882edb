// Any changes to the cached index of a file of records. They must never change a sample; and with
// the checksum mended, they must still be safe to read with.
#include "formats/records/tfrecord.h"
#include "formats/records/webdataset.h"
#include "fuzzing.h"

namespace turboloader {
namespace {

namespace fs = std::filesystem;

using Sums = std::vector<std::optional<uint32_t>>;

struct Example {
  std::string path;
  Sums sums;
  fs::path index_path;
  std::string index;
};

Sums read_shard(const std::string& path, const fs::path& cache) {
  if (path.find(".tar") != std::string::npos) {
    const Indexed indexed(path, kWebDataset, cache);
    const MemberSummary summary(indexed.summary);
    return read_all(MemberReader(indexed.records, {{"txt"}}), *new_context());
  }
  const Indexed indexed(path, kTfRecord, cache);
  const ExampleSummary summary(indexed.summary);
  return read_all(Payloads(indexed.records, true), *new_context());
}

// write_seeds.py leaves the shards in the working folder.
const std::vector<Example>& examples() {
  static const Folder caches;
  static const std::vector<Example> all = [] {
    std::vector<Example> found;
    for (const char* name : {"a.tfrecord", "a.tar", "a.tfrecord.gz", "a.tar.gz"}) {
      const fs::path path = fs::absolute("shards") / name;
      require(fs::exists(path));
      const Sums sums = read_shard(path, caches.path() / name);
      const fs::path index = *fs::directory_iterator(caches.path() / name / "indexes");
      found.push_back({path, sums, index, read_file(index)});
    }
    return found;
  }();
  return all;
}

// An index is the size and checksum of its content, its identity, the content, and an appendix.
std::string forged(const std::string& index, Bytes changes) {
  const Bytes whole = index;
  Deserializer identity(whole.substr(16));
  const size_t start = 16 + 8 + identity.get_bytes().size() + 8 + identity.get_bytes().size() + 24;
  const auto size = load<uint64_t>(data_of(whole));
  const std::string content = changed(index.substr(start, size), changes);
  std::string result = index.substr(0, start) + content + index.substr(start + size);
  store<uint64_t>(result, 0, content.size());
  store<uint64_t>(result, 8, crc32c(content));
  return result;
}

}  // namespace

void fuzz(Bytes input) {
  const uint8_t options = take_byte(input);
  const Example& example = examples()[options % examples().size()];
  const fs::path cache = example.index_path.parent_path().parent_path();
  if (options >= 128) {
    write_file(example.index_path, forged(example.index, input));
    read_shard(example.path, cache);
  } else {
    write_file(example.index_path, changed(example.index, input));
    require(accepts([&] { require(read_shard(example.path, cache) == example.sums); }));
  }
}

}  // namespace turboloader
