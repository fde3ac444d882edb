// Any changes to a stored index. Past the store's checksums they must be safe to decode with, and
// in its files they must never change a pixel.
#include "../cpp/jpegs.h"
#include "cache/disk_cache.h"
#include "fuzzing.h"

namespace turboloader {
namespace {

constexpr Size kSize{120, 40};

struct Example {
  Pixels file;
  Pixels whole;
  std::string entry;
};

const std::vector<Example>& examples() {
  static const std::vector<Example> all = [] {
    std::vector<Example> indexed;
    for (Dice dice(1); indexed.size() < 16;) {
      const Pixels file = any_jpeg(dice, kSize);
      const auto cache = std::make_shared<OneEntryCache>();
      decode(bytes_of(file), kSize, {{0, 0, 1, 1}}, cache);
      if (cache->entry) indexed.push_back({file, reference(bytes_of(file), kSize), *cache->entry});
    }
    return indexed;
  }();
  return all;
}

void through_files(const Example& example, const Rect& region, Bytes suffix, Bytes changes) {
  const Folder folder;
  const auto check = [&] {
    const auto store =
        std::make_shared<DiskCache>(std::make_shared<CacheIndex>(folder.path()), 1 << 20);
    const auto found = decode(bytes_of(example.file), kSize, {region}, store);
    require(found == crop(example.whole, kSize, region));
  };
  check();
  for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
    if (entry.path().extension() != suffix) continue;
    write_file(entry.path(), changed(read_file(entry.path()), changes));
  }
  check();
  check();
}

}  // namespace

void fuzz(Bytes input) {
  const Example& example = examples()[take_byte(input) % examples().size()];
  const Rect region = Dice(take_byte(input)).rect_in(kSize);
  const uint8_t where = take_byte(input) % 4;
  if (where < 2) {
    through_files(example, region, where == 0 ? ".keys" : ".notes", input);
  } else {
    const auto cache = std::make_shared<OneEntryCache>();
    cache->entry = changed(example.entry, input);
    require(decode(bytes_of(example.file), kSize, {region}, cache).has_value());
  }
}

}  // namespace turboloader
