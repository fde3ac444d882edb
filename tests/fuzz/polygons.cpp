// Any bytes as the polygons of an object. What is read must be whole records.
#include "codecs/polygons.h"

#include "fuzzing.h"

namespace turboloader {

void fuzz(Bytes input) {
  std::vector<int32_t> words;
  if (!accepts([&] { words = polygon_records(input); })) return;
  size_t at = 0;
  while (at + 2 < words.size()) at += 2 + words[at + 1];
  require(at == words.size());
}

}  // namespace turboloader
