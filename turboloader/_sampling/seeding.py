"""Decides a loader's seed at its first use, in agreement with the other ranks."""

import collections
import os
from typing import Any

from turboloader._sampling import ranks
from turboloader._util import seeds

# This counts the sharded loaders of this process, by the dataset's size and the given rank.
_built: collections.Counter[object] = collections.Counter()
# This counts the shuffled epochs that they have finished, by the dataset's size.
_finished: collections.Counter[object] = collections.Counter()


def _key(name: str) -> str:
    restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT")  # The store can outlive a restart.
    return f"turboloader/{restarts}/{name}"


class Seeding:
    """Holds the seed of a loader's augmentation, and that of its order, which is usually the same.

    Ranks cover the data once only if they shuffle alike, but scripts often seed each rank
    differently. So all ranks take the seed that rank 0 draws, through the process group's store,
    where rank 0 never has to wait. Ranks that have no process group cannot talk, so they shuffle
    with a fixed seed, as those of a `DistributedSampler` do.
    """

    def __init__(
        self, seed: int | None, generator: Any, sharding: ranks.Sharding, size: int | None
    ) -> None:
        seeds.check_generator(generator)
        self._seed = None if seed is None else seeds.choose_seed(seed)
        self._is_given = seed is not None
        self._is_restored = False
        self._order_seed: int | None = None  # It is set only where it differs from the seed.
        self._generator = generator
        self._sharding = sharding
        self._size = size
        self._name: str | None = None  # All ranks have the same name, until they have agreed.
        if sharding.is_on:
            _built[size, sharding.given] += 1
            self._name = f"{size}/{_built[size, sharding.given]}"

    @property
    def seed(self) -> int:
        if self._seed is None:
            self._seed = seeds.choose_seed(None, self._generator)
        if self._name is not None and (store := ranks.group_store()) is not None:
            self._seed = self._agree(store, _key(self._name), self._seed)
            self._name = None
        return self._seed

    @property
    def order_seed(self) -> int:
        seed = self.seed
        if self._is_given or self._is_restored:
            return seed if self._order_seed is None else self._order_seed
        if self._name is None or self._sharding.rank.world_size == 1:
            return seed
        return 0 if self._generator is None else int(self._generator.initial_seed())

    def restore(self, seed: int, order_seed: int | None) -> None:
        self._seed, self._order_seed = seed, order_seed
        self._is_given, self._is_restored = False, True

    def check_order(self, epoch: int) -> None:
        """Raises if another rank has finished its epoch in another order. No rank has to wait."""
        if (store := ranks.group_store()) is None:
            return
        _finished[self._size] += 1
        own = f"epoch {epoch} of seed {self.order_seed}"
        key = _key(f"{self._size}/finished/{_finished[self._size]}")
        if (first := store.compare_set(key, "", own).decode()) != own:
            raise ValueError(
                f"this rank has loaded {own} and another {first}, so they have repeated some "
                "samples and missed others. If one rank uses loaders by itself, give them "
                "distributed=False; or pass seed= and call set_epoch before each epoch"
            )

    def _agree(self, store: Any, key: str, own: int) -> int:
        if self._is_given or self._is_restored:
            first = int(store.compare_set(key, "", str(own)))
            if first != own and self._is_given and self._sharding.must_shuffle_alike:
                raise ValueError(
                    f"this rank's loader has the seed {own} and another's has {first}, so they "
                    "would repeat some samples and miss others; give all ranks the same seed, or "
                    "none. Each rank's augmentation differs all the same"
                )
            return own
        if self._sharding.rank.number == 0:
            return int(store.compare_set(key, "", str(own)))
        try:
            return int(store.get(key))
        except RuntimeError as error:
            raise RuntimeError(
                "this rank waited in vain for rank 0 to use the same loader and share its seed; "
                "pass seed= if the ranks do not all build and use the same loaders"
            ) from error
