"""The kind of field that holds each sample's index."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.base import BaseField, ColumnLookup, FieldReader, FieldTransform
from turboloader._fields.output import DecodeOptions, Output


@dataclass(frozen=True)
class Index(BaseField):
    """A field that holds each sample's index in the dataset that `Loader` was given.

    Example:
        ```python
        import numpy as np
        from turboloader import Arrays, Index, Loader

        loader = Loader(Arrays(x=np.zeros((4, 3))), 4, fields=["x", Index()])
        x, indices = next(iter(loader))
        assert indices.tolist() == [0, 1, 2, 3]
        ```
    """

    name = None

    def _reader(self, columns: ColumnLookup) -> FieldReader:
        return _IndexReader()


class _IndexReader(FieldReader):
    def load(self, index: int, read: _core.ReadOptions, decode: DecodeOptions) -> Any:
        return np.int64(index)

    def output(self, transform: FieldTransform) -> Output:
        if transform.functions is None or transform.functions:
            raise ValueError("Index() takes no transform; name the images first in fields")
        return _IndexOutput()


class _IndexOutput(Output):
    def finish(self, values: Any, indices: NDArray[np.int64]) -> Any:
        return indices.copy()
