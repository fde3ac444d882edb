// Any bytes as the index of a shard that someone else wrote: that in a Zarr shard, and a .tfindex.
#include "formats/arrays/windowing.h"
#include "formats/arrays/zarr_grid.h"
#include "formats/records/sidecar.h"
#include "fuzzing.h"

namespace turboloader {
namespace {

// The first byte has the shard's options. It holds 4x6 bytes, in chunks of 2x3.
void as_zarr_shard(Bytes input) {
  const uint8_t options = take_byte(input);
  const ZarrSharding sharding{{2, 2}, (options & 1) != 0, (options & 2) != 0, (options & 4) != 0};
  Chain chain;
  if ((options & 8) != 0) chain.add("gzip", 1);
  std::string path = as_file(input, "c.0.0");
  const ZarrKeys keys{path.substr(0, path.size() - 3), ".", 2, path};
  const GridLayout layout{DType::kUint8, false, {4, 6}, {2, 3}, 0, {3, 1}, 6, "\x07", {}, 1};
  const auto grid = std::make_shared<ZarrGrid>(layout, chain, keys, sharding);
  read_all(Windowing({grid}, {{1}, {1}, {4}, 0, true}), *new_context());
}

void as_sidecar(Bytes input) {
  constexpr uint64_t kFileBytes = 1000;
  std::string path = as_file(input, "a.tfindex");
  OpenFiles files;
  const auto starts = starts_beside(path.replace(path.size() - 5, 5, "record"), kFileBytes, files);
  require(starts.empty() || (starts.front() == 0 && starts.back() == kFileBytes &&
                             std::is_sorted(starts.begin(), starts.end())));
}

}  // namespace

void fuzz(Bytes input) {
  as_zarr_shard(input);
  as_sidecar(input);
}

}  // namespace turboloader
