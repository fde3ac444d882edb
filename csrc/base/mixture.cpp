#include "base/mixture.h"

#include <algorithm>
#include <map>
#include <stdexcept>
#include <utility>

namespace turboloader {

Mixture::Mixture(const std::vector<Source>& sources, std::optional<Key> key, uint64_t epoch)
    : key_(key) {
  uint64_t index = 0;
  uint64_t slot = 0;
  for (const Source& source : sources) {
    uint64_t before = 0;
    if (__builtin_mul_overflow(epoch, source.slots, &before)) {
      throw std::invalid_argument("the epoch's number is too large for this mixture");
    }
    const uint64_t size = std::max<uint64_t>(source.size, 1);
    parts_.push_back({source, std::exchange(index, index + source.size),
                      std::exchange(slot, slot + source.slots), before / size, before % size});
  }
}

// A permutation answers for many places at once several times as fast, so they are grouped by it.
void Mixture::apply(uint64_t* slots, size_t count) const {
  std::map<std::pair<size_t, uint64_t>, std::vector<uint64_t*>> by_round;
  for (uint64_t* slot = slots; slot != slots + count; ++slot) {
    const auto part = std::partition_point(parts_.begin(), parts_.end(), [&](const Part& each) {
      return each.first_slot + each.slots <= *slot;
    });
    if (part == parts_.end()) throw std::out_of_range("a slot is out of range");
    const uint64_t place = part->first_place + *slot - part->first_slot;
    const uint64_t rounds = place < part->size ? 0 : place / part->size;
    *slot = place - rounds * part->size;
    by_round[{part - parts_.begin(), part->first_round + rounds}].push_back(slot);
  }
  std::vector<uint64_t> places;
  for (const auto& [which, members] : by_round) {
    const Part& part = parts_[which.first];
    places.clear();
    for (const uint64_t* slot : members) places.push_back(*slot);
    if (key_) {
      Permutation(part.size, key_->with(which.first).with(which.second))
          .apply(places.data(), places.size());
    }
    for (size_t n = 0; n < members.size(); ++n) *members[n] = part.first_index + places[n];
  }
}

}  // namespace turboloader
