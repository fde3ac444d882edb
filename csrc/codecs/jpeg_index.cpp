#include "codecs/jpeg_index.h"

#include <algorithm>
#include <utility>

namespace turboloader::jpeg {
namespace {

constexpr size_t kHeaderBytes = 4;
constexpr size_t kPointBytes = 8;
constexpr int kPositionBits = 28;
constexpr int kDcBits = 12;
constexpr uint16_t kDcBias = 1 << (kDcBits - 1);
constexpr int kLeastSpacing = 4;

template <class T>
void append(std::string& stored, T value) {
  stored.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

EntryIndex::EntryIndex(std::string stored, int spacing, Size mcus)
    : stored_(std::move(stored)), spacing_(spacing), per_row_((mcus.width - 1) / spacing + 1) {}

std::optional<EntryIndex> EntryIndex::plan(Size mcus, size_t max_bytes) {
  const size_t per_row =
      (std::max(max_bytes, kHeaderBytes) - kHeaderBytes) / kPointBytes / mcus.height;
  if (per_row == 0) return std::nullopt;
  const int spacing = std::max(static_cast<int>((mcus.width - 1) / per_row + 1), kLeastSpacing);
  std::string stored;
  stored.reserve(max_bytes);
  append<int32_t>(stored, spacing);
  return EntryIndex(std::move(stored), spacing, mcus);
}

std::optional<EntryIndex> EntryIndex::parse(std::string stored, Size mcus, size_t scan_bits) {
  const int spacing = stored.size() < kHeaderBytes ? 0 : load<int32_t>(data_of(stored));
  if (spacing < 1) return std::nullopt;
  EntryIndex index(std::move(stored), spacing, mcus);
  const Bytes bytes = index.stored_;
  if (bytes.size() != kHeaderBytes + uint64_t{kPointBytes} * index.per_row_ * mcus.height) {
    return std::nullopt;
  }
  for (size_t at = kHeaderBytes; at < bytes.size(); at += kPointBytes) {
    if (load<uint32_t>(data_of(bytes) + at) % (1 << kPositionBits) > scan_bits) return std::nullopt;
  }
  return index;
}

EntryPoint EntryIndex::at(int column, int row) const {
  const size_t number = row * per_row_ + column / spacing_;
  auto bits = load<uint64_t>(data_of(stored_) + kHeaderBytes + number * kPointBytes);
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

}  // namespace turboloader::jpeg
