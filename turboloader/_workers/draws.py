"""Proves that a simple dataset makes no random draws, so that its samples need no seeds.

Seeding three generators takes several times as long as `return self.x[i], self.y[i]`. Code can
reach a generator only through a name, so it is enough to look at each name that it uses. Anything
that is not known here may draw.
"""

import dis
import inspect
import operator
import types
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import torch.utils.data

# Looking through more items than this would delay the first batch, and so would deep nesting.
_MAX_ITEMS, _MAX_DEPTH = 4_000_000, 8
_ITEMS_PER_CONTAINER = 40  # Entering a list takes as long as looking at this many numbers.

_SCALARS = {bool, bytes, float, int, range, slice, str, type(None), torch.dtype, torch.device}
_PLAIN_TYPES = {torch.Tensor, *_SCALARS, *(np.dtype(code).type for code in "?bBhHiIlLefd")}

# These builtins, and these attributes of torch, NumPy, tensors and arrays, never draw.
_KNOWN_NAMES = frozenset(
    """
    IndexError abs bool dict divmod enumerate float int isinstance len list max min range slice str
    sum tuple zip
    FloatTensor LongTensor Tensor arange array as_tensor asarray astype cat clone concatenate
    contiguous copy data detach div double dtype flatten float16 float32 float64 from_numpy half
    int32 int64 is_tensor item long mean numpy ones permute reshape shape size squeeze stack std
    tensor to tolist transpose uint8 unsqueeze values view zeros
    """.split()  # noqa: SIM905
)
_CONTAINER_METHODS = frozenset(["append", "get", "items", "keys"])
_LIBRARY_NAMES = frozenset([*dir(torch), *dir(np), *dir(torch.Tensor), *dir(np.ndarray)])
_CALLED_WITHOUT_NAME = "__getitem__", "__len__", "__getattr__", "__call__", "__iter__", "__next__"
_MISSING = object()


class Proof:
    """Tells whether `dataset[i]` is certain to leave the generators alone."""

    def __init__(self, dataset: Any) -> None:
        while type(dataset) is torch.utils.data.Subset:
            dataset = dataset.dataset
        self._dataset = dataset
        self._attributes = getattr(dataset, "__dict__", {})
        self._items_left = _MAX_ITEMS
        self._seen: set[Any] = set()
        self._values = list(self._attributes.values())
        self._is_proven = self._is_plain_dataset()

    def holds(self) -> bool:
        """The proof lapses if the script gives the dataset something new, such as a transform."""
        values = self._attributes.values()
        return (
            self._is_proven
            and len(values) == len(self._values)
            and all(map(operator.is_, values, self._values))
        )

    def _is_plain_dataset(self) -> bool:
        kind: Any = type(self._dataset)
        if kind in (list, tuple, dict, range, np.ndarray, np.memmap, torch.Tensor):
            return self._is_plain(self._dataset)
        return kind.__getattribute__ is object.__getattribute__ and all(
            self._is_plain(inspect.getattr_static(self._dataset, name, None))
            for name in _CALLED_WITHOUT_NAME
        )

    def _is_plain(self, value: Any, depth: int = 0) -> bool:
        kind = type(value)
        if kind in _PLAIN_TYPES or value is torch or value is np:
            return True
        if kind in (np.ndarray, np.memmap):
            return not value.dtype.hasobject
        if kind in (list, tuple, dict):
            items = [*value, *value.values()] if kind is dict else value
            return depth < _MAX_DEPTH and self._are_plain(items, depth + 1)
        return kind is types.FunctionType and self._is_plain_function(value)

    def _are_plain(self, items: Collection[Any], depth: int) -> bool:
        self._items_left -= len(items) + _ITEMS_PER_CONTAINER
        return self._items_left >= 0 and (
            _PLAIN_TYPES.issuperset(map(type, items))
            or all(self._is_plain(item, depth) for item in items)
        )

    def _is_plain_function(self, function: Any) -> bool:
        if function in self._seen:
            return True
        self._seen.add(function)
        return (
            function.__closure__ is None
            and self._is_plain([function.__defaults__, function.__kwdefaults__])
            and all(self._is_plain_use(use, function) for use in _uses_of_names(function.__code__))
        )

    def _is_plain_use(self, use: dis.Instruction, function: Any) -> bool:
        name = use.argval
        if use.opname == "LOAD_GLOBAL":
            value = function.__globals__.get(name, _MISSING)
            return name in _KNOWN_NAMES if value is _MISSING else self._is_plain(value)
        if use.opname not in ("LOAD_ATTR", "LOAD_METHOD"):
            return False  # It imports something, or changes what the proof rests on.
        # Nothing says whose attribute this is, so it must be harmless for every possible owner.
        value = inspect.getattr_static(self._dataset, name, _MISSING)
        is_known = name in _KNOWN_NAMES or name in _CONTAINER_METHODS
        if value is _MISSING:
            return is_known
        return (is_known or name not in _LIBRARY_NAMES) and self._is_plain(value)


def _uses_of_names(code: types.CodeType) -> Iterator[dis.Instruction]:
    """Yields the instructions that use a global or an attribute, also in comprehensions."""
    yield from (each for each in dis.get_instructions(code) if each.opcode in dis.hasname)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _uses_of_names(constant)
