#include "formats/records/feature_ranges.h"

#include <algorithm>

namespace turboloader {
namespace {

constexpr ptrdiff_t kPayloadOffset = 12;  // The length and its checksum come first.

void add_feature(const OpenRecord& record, const FeatureScanner::Name& name, FeatureScan& scan) {
  const auto found =
      std::find_if(record.features.rbegin(), record.features.rend(), [&](const NamedFeature& each) {
        return each.name == name.first && each.is_sequence == name.second;
      });
  const Bytes message = found == record.features.rend() ? Bytes() : found->message;
  const auto steps = name.second ? split_sequence(message) : std::vector{Feature(message)};
  std::vector<int64_t>& entries = scan.entries;
  const size_t before = entries.size();
  size_t values = 0;
  for (const Feature& step : steps) {
    values += step.count();
    if (step.kind() == FeatureKind::kInt64) {
      entries.resize(entries.size() + step.count());
      step.copy_numbers(reinterpret_cast<uint8_t*>(entries.data() + entries.size() - step.count()));
      continue;
    }
    for (const Bytes run : step.strings()) {
      entries.push_back(kPayloadOffset + (run.data() - record.payload.data()));
      entries.push_back(static_cast<int64_t>(run.size()));
    }
  }
  for (const size_t count : {values, entries.size() - before, steps.size()})
    scan.counts.push_back(static_cast<int64_t>(count));
}

}  // namespace

std::vector<FeatureScan> FeatureScanner::scan(uint64_t first, uint64_t count,
                                              const std::vector<Name>& names,
                                              ReadContext& context) const {
  std::vector<FeatureScan> scans(names.size());
  for (uint64_t n = 0; n < count; ++n) {
    at_place([&] { return "record " + std::to_string(n); },
             [&] {
               const OpenRecord& record = open(first + n, true, context);
               for (size_t i = 0; i < names.size(); ++i) add_feature(record, names[i], scans[i]);
             });
  }
  return scans;
}

ArrayView RecordRanges::view(uint64_t index, ReadContext& context) const {
  const auto [record, offset, bytes] = ranges_.at(index);
  const size_t size = checked_size("value", bytes, context.max_stored_bytes());
  const auto [shard, local] = records_->find(record);
  return ArrayView::of(shard.read_part(local, offset, size, context));
}

void RecordRanges::read_ahead(uint64_t index, ReadContext& context) const {
  const auto [record, offset, bytes] = ranges_.at(index);
  const auto [shard, local] = records_->find(record);
  shard.read_part_ahead(local, offset, bytes, context);
}

}  // namespace turboloader
