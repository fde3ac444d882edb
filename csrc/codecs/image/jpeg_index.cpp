#include "codecs/image/jpeg_index.h"

#include <algorithm>
#include <utility>

#include "codecs/image/fingerprint.h"

namespace turboloader::jpeg {
namespace {

constexpr size_t kHeaderBytes = 4;
constexpr size_t kPointBytes = 8;
constexpr int kPositionBits = 28;
constexpr int kDcBits = 12;
constexpr uint16_t kDcBias = 1 << (kDcBits - 1);

template <class T>
void append(std::string& stored, T value) {
  stored.append(reinterpret_cast<const char*>(&value), sizeof value);
}

std::string header_of(int32_t spacing) {
  std::string header;
  append(header, spacing);
  return header;
}

}  // namespace

EntryIndex::EntryIndex(std::string stored, int spacing, Size mcus)
    : stored_(std::move(stored)), spacing_(spacing), per_row_((mcus.width - 1) / spacing + 1) {}

std::optional<EntryIndex> EntryIndex::plan(Size mcus, size_t max_bytes, int least_spacing) {
  const size_t per_row =
      (std::max(max_bytes, kHeaderBytes) - kHeaderBytes) / kPointBytes / mcus.height;
  if (per_row == 0) return std::nullopt;
  const int spacing = std::max(static_cast<int>((mcus.width - 1) / per_row + 1), least_spacing);
  return EntryIndex(header_of(spacing), spacing, mcus);
}

EntryIndex EntryIndex::of_rows(Size mcus) { return {header_of(mcus.width), mcus.width, mcus}; }

std::optional<EntryIndex> EntryIndex::parse(std::string stored, Size mcus, size_t scan_bits) {
  const int spacing = stored.size() < kHeaderBytes ? 0 : load<int32_t>(data_of(stored));
  if (spacing < 1) return std::nullopt;
  EntryIndex index(std::move(stored), spacing, mcus);
  const Bytes bytes = index.stored_;
  if (bytes.size() != kHeaderBytes + uint64_t{kPointBytes} * index.per_row_ * mcus.height) {
    return std::nullopt;
  }
  size_t last = 0;
  for (size_t at = kHeaderBytes; at < bytes.size(); at += kPointBytes) {
    const size_t position = index.position_at(at);
    if (position < std::exchange(last, position) || position > scan_bits) return std::nullopt;
  }
  return index;
}

size_t EntryIndex::offset_of(int column, int row) const {
  return kHeaderBytes + (row * per_row_ + column / spacing_) * kPointBytes;
}

size_t EntryIndex::position_at(size_t offset) const {
  return load<uint32_t>(data_of(stored_) + offset) % (1 << kPositionBits);
}

size_t EntryIndex::after(int column, int row, size_t end) const {
  const size_t next = offset_of(column, row) + kPointBytes;
  return next < stored_.size() ? position_at(next) : end;
}

EntryPoint EntryIndex::at(int column, int row) const {
  auto bits = load<uint64_t>(data_of(stored_) + offset_of(column, row));
  EntryPoint point{static_cast<size_t>(bits % (1 << kPositionBits))};
  bits >>= kPositionBits;
  for (size_t c = 0; c < 3; ++c, bits >>= kDcBits) {
    point.dc[c] = static_cast<uint16_t>(bits % (1 << kDcBits) - kDcBias);
  }
  return point;
}

bool EntryIndex::add(const EntryPoint& point) {
  uint64_t bits = point.position;
  bool fits = point.position >> kPositionBits == 0;
  for (size_t c = 0; c < 3; ++c) {
    const uint64_t biased = static_cast<uint16_t>(point.dc[c] + kDcBias);
    fits = fits && biased >> kDcBits == 0;
    bits |= biased << (kPositionBits + c * kDcBits);
  }
  append(stored_, bits);
  return fits;
}

CachedIndex::CachedIndex(ContentCache* cache, Bytes file, Size mcus, int least_spacing)
    : mcus_(mcus),
      empty_(EntryIndex::plan(mcus, ContentCache::longest_entry(file.size()), least_spacing)),
      cache_(empty_ ? cache : nullptr),
      subject_(cache_ != nullptr ? fingerprint(file) : Fingerprint{}) {}

std::optional<EntryIndex> CachedIndex::find(size_t scan_bits) const {
  auto entry = cache_ != nullptr ? cache_->find(subject_) : std::nullopt;
  return entry ? EntryIndex::parse(std::move(*entry), mcus_, scan_bits) : std::nullopt;
}

void CachedIndex::keep(const EntryIndex& index) const {
  if (cache_ != nullptr) cache_->keep(subject_, index.stored());
}

}  // namespace turboloader::jpeg
