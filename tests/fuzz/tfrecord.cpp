// Any bytes as a TFRecord file, plain or compressed: as they are, and with their checksums mended.
#include "formats/records/features.h"
#include "fuzzing.h"

namespace turboloader {
namespace {

std::string mended(std::string file) {
  const auto seal = [&](size_t at, size_t size) {
    const uint32_t crc = crc32c(Bytes(file).substr(at, size));
    store<uint32_t>(file, at + size, (crc >> 15 | crc << 17) + 0xa282ead8);
  };
  for (size_t at = 0; at + 16 <= file.size();) {
    seal(at, 8);
    const auto length = load<uint64_t>(data_of(file) + at);
    if (length > file.size() - at - 16) break;
    seal(at + 12, length);
    at += length + 16;
  }
  return file;
}

void read_features(const Indexed& indexed, bool check_crc) {
  const auto context = new_context();
  ExampleSummary summary(indexed.summary);
  summary.features.resize(std::min<size_t>(summary.features.size(), 4));
  for (const auto& [name, is_sequence, found] : summary.features) {
    const auto kind = static_cast<FeatureKind>(std::min(__builtin_ctzll(found.kinds | 8), 3));
    for (const auto form : {FeatureForm::kSingle, FeatureForm::kArray, FeatureForm::kMessage}) {
      // Python asks for no other of these.
      const bool is_one = form == FeatureForm::kSingle && !is_sequence;
      if (kind == FeatureKind::kBytes && !is_one && form != FeatureForm::kMessage) continue;
      const FeatureRequest request{name, is_sequence, kind, form, !is_one};
      read_all(FeatureReader(indexed.records, check_crc, request), *context);
    }
  }
}

}  // namespace

void fuzz(Bytes input) {
  for (const std::string& file : {std::string(input), mended(std::string(input))}) {
    with_index(file, kTfRecord, [&](const Indexed& indexed) {
      read_features(indexed, /*check_crc=*/input.size() % 2 == 0);
    });
    with_index(file, kRawTfRecord, [](const Indexed& indexed) {
      // Without checksums, whatever was indexed can be read.
      const auto sums = read_all(Payloads(indexed.records, false), *new_context());
      require(std::count(sums.begin(), sums.end(), std::nullopt) == 0);
    });
  }
}

}  // namespace turboloader
