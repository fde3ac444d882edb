// Any changes to a stored index. Past the store's checksums they must be safe to decode with, and
// in its files they must never change a pixel.
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iterator>

#include "../cpp/jpegs.h"
#include "cache/note_store.h"

namespace turboloader {
namespace {

namespace fs = std::filesystem;

constexpr Size kSize{120, 40};

struct Example {
  Pixels file;
  Pixels whole;
  std::string note;
};

const std::vector<Example>& examples() {
  static const std::vector<Example> all = [] {
    std::vector<Example> indexed;
    for (Dice dice(1); indexed.size() < 16;) {
      const Pixels file = any_jpeg(dice, kSize);
      const auto memo = std::make_shared<OneNote>();
      decode(bytes_of(file), kSize, {{0, 0, 1, 1}}, memo);
      if (memo->note) indexed.push_back({file, reference(bytes_of(file), kSize), *memo->note});
    }
    return indexed;
  }();
  return all;
}

// The first byte says whether `changes` go before the content, cut it short, or are mixed into it.
std::string changed(std::string content, Bytes changes) {
  const uint8_t how = changes.front();
  changes.remove_prefix(1);
  if (how % 4 == 0) return std::string(changes) + content;
  if (how % 4 == 1) return content.substr(0, changes.size());
  for (size_t i = 0; i < std::min(content.size(), changes.size()); ++i) content[i] ^= changes[i];
  return content;
}

void through_files(const Example& example, const Rect& region, Bytes suffix, Bytes changes) {
  const fs::path folder = fs::temp_directory_path() / ("fuzz-notes-" + std::to_string(::getpid()));
  const auto check = [&] {
    const auto store = std::make_shared<NoteStore>(std::make_shared<Catalog>(folder), 1 << 20);
    const auto found = decode(bytes_of(example.file), kSize, {region}, store);
    if (found != crop(example.whole, kSize, region)) std::abort();
  };
  check();
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() != suffix) continue;
    std::ifstream before(entry.path(), std::ios::binary);
    const std::string content = changed({std::istreambuf_iterator<char>(before), {}}, changes);
    std::ofstream(entry.path(), std::ios::binary) << content;
  }
  check();
  check();
  fs::remove_all(folder);
}

}  // namespace
}  // namespace turboloader

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t count) {
  using namespace turboloader;
  if (count < 4) return -1;
  const Example& example = examples()[data[0] % examples().size()];
  const Rect region = Dice(data[1]).rect_in(kSize);
  const Bytes changes = as_bytes(data + 3, count - 3);
  if (data[2] % 4 < 2) {
    through_files(example, region, data[2] % 2 == 0 ? ".keys" : ".notes", changes);
  } else {
    const auto memo = std::make_shared<OneNote>();
    memo->note = changed(example.note, changes);
    if (!decode(bytes_of(example.file), kSize, {region}, memo)) std::abort();
  }
  return 0;
}
