"""The indices of a subset, which are a range where they can be, and otherwise a table."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._util import checks

Selection: TypeAlias = range | NDArray[np.int64]


def parse(indices: Iterable[int] | slice, size: int) -> Selection:
    """Checks the indices that the user chose among `size` samples."""
    if isinstance(indices, slice):
        indices = range(size)[indices]
    run = indices if isinstance(indices, range) and indices.step == 1 else None
    if run is not None and 0 <= run.start <= run.stop <= size:
        return run  # A range may be too long to turn into a table.
    table = checks.indices(indices, size)
    is_run = len(table) > 0 and (np.diff(table) == 1).all()
    return range(table[0], table[-1] + 1) if is_run else table


def compose(outer: Selection | None, inner: Selection) -> Selection:
    """Returns the stored samples that `inner` chooses from the subset `outer`."""
    if outer is None:
        return inner
    if isinstance(inner, range):
        return outer[inner.start : inner.stop]
    return inner + outer.start if isinstance(outer, range) else outer[inner]


def for_core(indices: Selection) -> _core.Selection:
    if isinstance(indices, range):
        return _core.Selection(indices.start, len(indices))
    return _core.Selection(indices)


def spans_between(bounds: Sequence[int] | NDArray[np.int64]) -> NDArray[np.int64]:
    """Returns a row for each two neighbouring bounds."""
    return np.stack([bounds[:-1], bounds[1:]], axis=1).astype(np.int64)
