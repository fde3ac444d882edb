#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/permutation.h"

namespace turboloader {

// A Mixture says which sample fills each slot of one epoch, with no table.
//
// The slots lie source by source. Those of one source go on, from epoch to epoch, along an endless
// series of its permutations. Like the draws, the result must never change.
class Mixture {
 public:
  struct Source {
    uint64_t size;
    uint64_t slots;  // It has so many in each epoch.
  };

  // Without a key, each source stays in its stored order.
  Mixture(const std::vector<Source>& sources, std::optional<Key> key, uint64_t epoch);

  // Replaces slots, which are in range, by indices into the sources laid end to end.
  void apply(uint64_t* slots, size_t count) const;

 private:
  struct Part : Source {
    uint64_t first_index;
    uint64_t first_slot;
    uint64_t first_round;  // The epoch begins in this permutation,
    uint64_t first_place;  // and at this place in it.
  };

  std::vector<Part> parts_;
  std::optional<Key> key_;
};

}  // namespace turboloader
