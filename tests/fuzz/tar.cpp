// Any bytes as a WebDataset shard, plain or compressed: as they are, and with their headers'
// checksums mended.
#include <cstdio>
#include <numeric>

#include "formats/records/webdataset.h"
#include "fuzzing.h"

namespace turboloader {
namespace {

// A header is told by the space that ends its checksum.
std::string mended(std::string file) {
  for (size_t at = 0; at + 512 <= file.size(); at += 512) {
    if (file[at + 155] != ' ') continue;
    file.replace(at + 148, 8, 8, ' ');
    const uint8_t* header = data_of(file) + at;
    std::snprintf(&file[at + 148], 7, "%06o", std::accumulate(header, header + 512, 0U) % 0777777);
  }
  return file;
}

void read_members(const Indexed& indexed) {
  const MemberSummary summary(indexed.summary);
  require(summary.list_of_record.size() == indexed.records->size());
  const auto context = new_context();
  const auto keys = read_all(MemberReader(indexed.records, {}), *context);
  require(std::count(keys.begin(), keys.end(), std::nullopt) == 0);
  for (const std::string& list : summary.lists) {
    read_all(MemberReader(indexed.records, {{list.substr(0, list.find('/'))}}, summary.links),
             *context);
  }
}

}  // namespace

void fuzz(Bytes input) {
  with_index(input, kWebDataset, read_members);
  with_index(mended(std::string(input)), kWebDataset, read_members);
}

}  // namespace turboloader
