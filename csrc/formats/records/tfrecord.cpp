#include "formats/records/tfrecord.h"

#include <map>

#include "kernels/crc32c.h"

namespace turboloader {
namespace {

constexpr size_t kHeaderBytes = 12;
constexpr size_t kChecksumBytes = 4;

// Checks bytes that end in their checksum.
bool checksum_matches(Bytes bytes) {
  const size_t size = bytes.size() - kChecksumBytes;
  const uint32_t crc = crc32c(bytes.substr(0, size));
  return (crc >> 15 | crc << 17) + 0xa282ead8 == load<uint32_t>(data_of(bytes) + size);
}

bool recognises(Bytes front) {
  return front.size() >= kHeaderBytes && checksum_matches(front.substr(0, kHeaderBytes));
}

class FeatureCensus {
 public:
  // A record counts only if all of it is sound.
  void add(Bytes checked_payload) {
    try {
      if (!checksum_matches(checked_payload)) throw DataError("");
      split_example(checked_payload.substr(0, checked_payload.size() - kChecksumBytes), features_);
      found_.clear();
      for (const NamedFeature& feature : features_) found_.push_back(summarise(feature));
    } catch (const DataError&) {
      ++unreadable_;
      return;
    }
    ++record_;
    for (size_t i = features_.size(); i-- > 0;) {
      auto& totals = totals_[features_[i].is_sequence ? 1 : 0];
      auto at = totals.find(features_[i].name);
      if (at == totals.end()) at = totals.emplace(features_[i].name, Total{}).first;
      auto& [total, last_record] = at->second;
      if (std::exchange(last_record, record_) == record_) continue;
      total = {total.records + 1, total.kinds | found_[i].kinds,
               std::min(total.least, found_[i].least), std::max(total.most, found_[i].most)};
    }
  }

  void add_unreadable() { ++unreadable_; }

  void write(Serializer& out) const {
    out.put(unreadable_);
    for (const uint8_t is_sequence : {0, 1}) {
      for (const auto& [name, total] : totals_[is_sequence]) {
        out.put_bytes(name);
        out.put(is_sequence);
        out.put(total.first);
      }
    }
  }

 private:
  // The number is the last record that was counted.
  using Total = std::pair<FeatureSummary, uint64_t>;

  static FeatureSummary summarise(const NamedFeature& named) {
    FeatureSummary summary;
    const auto add = [&](const Feature& feature) {
      summary.kinds |= 1U << (static_cast<int>(feature.kind()) + (feature.count() > 0 ? 0 : 4));
      summary.least = std::min<uint64_t>(summary.least, feature.count());
      summary.most = std::max<uint64_t>(summary.most, feature.count());
    };
    if (named.is_sequence) {
      for (const Feature& step : split_sequence(named.message)) add(step);
    } else {
      add(Feature(named.message));
    }
    return summary;
  }

  std::array<std::map<std::string, Total, std::less<>>, 2> totals_;
  uint64_t record_ = 0;
  uint64_t unreadable_ = 0;
  std::vector<NamedFeature> features_;
  std::vector<FeatureSummary> found_;
};

// Without sound framing the number of records is unknown, so a fault in it refuses the file.
template <bool kAsExamples>
void scan(ByteSource& source, std::vector<uint64_t>& starts, Serializer& summary) {
  FeatureCensus census;
  uint64_t offset = 0;
  const auto place = [&] {
    return "record " + std::to_string(starts.size()) + " at byte " + std::to_string(offset);
  };
  at_place(place, [&] {
    while (!source.fetch(offset, 1).empty()) {
      const Bytes header = source.fetch_all(offset, kHeaderBytes);
      const auto length = load<uint64_t>(data_of(header));
      if (!checksum_matches(header)) {
        throw DataError(offset == 0 ? "expected a TFRecord file, but the checksum of the first "
                                      "length does not match"
                                    : "the checksum of its length does not match");
      }
      if (length >> 60 != 0) throw DataError("its length is absurd: " + std::to_string(length));
      const uint64_t payload = offset + kHeaderBytes;
      if (kAsExamples && length <= kDefaultMaxBytes) {
        census.add(source.fetch_all(payload, static_cast<size_t>(length) + kChecksumBytes));
      } else {
        census.add_unreadable();
        source.fetch_all(payload + length, kChecksumBytes);
      }
      starts.push_back(std::exchange(offset, payload + length + kChecksumBytes));
    }
  });
  starts.push_back(offset);
  census.write(summary);
}

}  // namespace

const RecordFormat kTfRecord{"tfrecord 3", recognises, scan<true>, size_t{1} << 20, true};
const RecordFormat kRawTfRecord{"raw tfrecord 3", recognises, scan<false>, size_t{16} << 10, true};

ExampleSummary::ExampleSummary(Bytes stored) {
  Deserializer reader(stored);
  unreadable = reader.get<uint64_t>();
  while (!reader.at_end()) {
    features.push_back({std::string(reader.get_bytes()), reader.get<uint8_t>() != 0,
                        reader.get<FeatureSummary>()});
  }
}

const OpenRecord& Payloads::open(uint64_t index, bool as_example, ReadContext& context) const {
  OpenRecord& record = context.record;
  records().open(index, context, [&](Records::ByteRange span) {
    const size_t size = checked_size("record", span.end - span.begin, context.max_stored_bytes());
    const Bytes bytes = context.record_bytes.fetch_all(span.begin, size);
    const size_t length = size - kHeaderBytes - kChecksumBytes;
    if (size < kHeaderBytes + kChecksumBytes || load<uint64_t>(data_of(bytes)) != length) {
      throw DataError("the file has changed since it was indexed");
    }
    if (check_crc_ && !checksum_matches(bytes.substr(kHeaderBytes))) {
      throw DataError("the record is corrupt: its CRC32C checksum does not match");
    }
    record.payload = bytes.substr(kHeaderBytes, length);
    if (as_example) split_example(record.payload, record.features);
  });
  return record;
}

ArrayView Payloads::view(uint64_t index, ReadContext& context) const {
  return ArrayView::of(open(index, false, context).payload);
}

}  // namespace turboloader
