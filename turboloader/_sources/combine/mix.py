"""`Mix`, which gives each of several sources its share of an epoch."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np

from turboloader._fields.declarations import Fields, FieldsArgument
from turboloader._sources.base import Source
from turboloader._sources.combine.concat import Concat, Unlike
from turboloader._util import checks


class Mix(Concat):
    """Mixes sources, so that each gives an exact share of every epoch's samples.

    Each epoch takes a source's least used samples, so their counts never differ by more than 1.
    As a dataset, a `Mix` is its sources end to end.

    Args:
        sources: Sources with the same fields.
        weights: Each source's share of the samples. They need not add up to 1.
        length: How many samples an epoch has. By default that is as many as the sources have.
        fields: The fields that each sample has. By default they are those of the sources.

    Attributes:
        counts: How many samples each source gives in an epoch.

    Example:
        ```python
        web, code = (turboloader.Arrays(x=np.arange(size)) for size in (900, 100))
        assert turboloader.Mix([web, code], [3, 1], length=200).counts == [150, 50]
        ```
    """

    __module__ = "turboloader"

    def __init__(
        self,
        sources: Sequence[Source],
        weights: Sequence[float],
        length: int | None = None,
        *,
        fields: FieldsArgument | None = None,
    ) -> None:
        parts = [] if isinstance(sources, Source) else list(sources)
        if not parts or not all(isinstance(x, Source) and not isinstance(x, Mix) for x in parts):
            raise TypeError(
                "Mix takes a list of sources, such as Windows(...) or turboloader.open(path), and "
                "no other Mix; for a part of a source, use its method subset(indices)"
            )
        shares = np.asarray(weights, float)
        if shares.shape != (len(parts),) or not (np.isfinite(shares) & (shares >= 0)).all():
            raise ValueError(f"weights must be {len(parts)} numbers from 0 on, not {weights!r}")
        if not shares.any():
            raise ValueError("the weights are all 0")
        parts = parts if fields is None else [part._with_fields(fields) for part in parts]
        for number in np.flatnonzero(shares):
            if not len(parts[number]):
                raise ValueError(f"source {number} is empty, but has the weight {shares[number]}")
        total = sum(map(len, parts)) if length is None else checks.integer("length", length, 1)
        self.counts = _by_largest_remainder(shares.tolist(), total)
        super().__init__(parts)

    def _open(self, fields: Fields | None) -> Fields:
        if fields is not None:
            self._parts = [part._with_fields(fields) for part in self._parts]
            if list(map(len, self._parts)) != np.diff(self._starts).tolist():
                raise ValueError("with these fields, the sources have other numbers of samples")
        try:
            return super()._open(None)
        except Unlike as why:
            raise ValueError(f"the sources of a Mix must be alike, but {why}") from None

    def _shares(self) -> list[tuple[int, int]]:
        return list(zip(map(len, self._parts), self.counts, strict=True))

    def _definition(self) -> str:
        return str([self._shares(), *(part._definition() for part in self._parts)])

    def _stored_chunking(self) -> None:
        """Each source is drawn from at random, so no order could keep its chunks together."""

    def _select(self, indices: Any) -> NoReturn:
        raise ValueError("a subset of a Mix would lose its weights; mix subsets of its sources")

    def __repr__(self) -> str:
        return f"<Mix: {sum(self.counts):,} samples an epoch, as {self.counts}>"


def _by_largest_remainder(weights: list[float], total: int) -> list[int]:
    """Fractions are exact at any size. Of equal remainders, the earlier source's counts first."""
    exact = [Fraction(repr(weight)) for weight in weights]
    quotas = [each * total / sum(exact) for each in exact]
    counts = list(map(math.floor, quotas))
    by_remainder = sorted(range(len(counts)), key=lambda n: counts[n] - quotas[n])
    for number in by_remainder[: total - sum(counts)]:
        counts[number] += 1
    return counts
