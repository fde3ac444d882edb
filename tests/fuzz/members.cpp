// Any bytes as a tar member: .npy, JSON, an integer, or gzip. A compressed stream must also give
// the same bytes when it is entered at any of its blocks.
#include "codecs/npy.h"
#include "codecs/text.h"
#include "fuzzing.h"

namespace turboloader {
namespace {

void check_blocks(Bytes compressed, Bytes whole) {
  OpenFiles files;
  Meter meter;
  FileWindow input(files, meter);
  input.attach(compressed, 0);
  std::vector<uint8_t> out(whole.size() + 1);
  Inflater front(input, compression_of(compressed));
  int entries = 0;
  for (size_t made = 0; !front.at_end() && entries < 8;) {
    made += front.read(out.data(), out.size());
    if (!front.at_block()) continue;
    ++entries;
    Inflater midway(input, compression_of(compressed), front.bit(), front.history());
    const size_t count = midway.read(out.data(), out.size());
    require(as_bytes(out.data(), count) == whole.substr(made, count));
  }
}

}  // namespace

void fuzz(Bytes input) {
  Scratch buffer;
  accepts([&] { checksum_of(decode_npy(input, buffer)); });
  accepts([&] { check_json(input); });
  to_integer(input);
  std::string whole;
  inflate_all(input, 1 << 20, whole);
  require(accepts([&] { check_blocks(input, whole); }));
}

}  // namespace turboloader
