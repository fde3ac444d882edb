"""What all sources share: a map-style data set in NumPy, and the hooks that `Loader` uses."""

import abc
import copy
import operator
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from turboloader import _checks, _core, _pillow
from turboloader._errors import DataError, printable
from turboloader._fields import MODES_WITH_ALPHA, Field, Fields, FieldsArgument, Image, Index

MAX_SAMPLE_BYTES = 2**30

_AS_DECODED = _core.Pipeline([], _core.FloatType.float32, _core.Layout.interleaved, 0)

S = TypeVar("S", bound="Source")


class Source(abc.ABC):
    _fields: Fields

    @abc.abstractmethod
    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Any:
        """One untransformed sample, in the form of `fields`. Images are H,W,C."""
        index = self._checked(index)
        return self._fields.pack([self._load(field, index) for field in self._fields.items])

    def locate(self, index: int) -> str:
        """Where a sample lives."""
        return self._path(self._checked(index))

    def subset(self: S, indices: Iterable[int]) -> S:
        """A source of these samples, in this order."""
        return self._select(_checks.indices(indices, len(self)))

    @abc.abstractmethod
    def _path(self, index: int) -> str:
        """The file that holds a sample."""

    @abc.abstractmethod
    def _select(self: S, indices: NDArray[np.int64]) -> S: ...

    @abc.abstractmethod
    def _resolve(self, field: Field) -> Field:
        """Refuses a field that the source lacks, and turns the name of an image into an `Image`."""

    @abc.abstractmethod
    def _records(self, name: str) -> _core.RecordTable:
        """Where the core finds the bytes of an image field."""

    @abc.abstractmethod
    def _values(self, name: str, indices: NDArray[np.int64]) -> Any:
        """A field that is held in memory, as an array or a list."""

    def _with_fields(self: S, fields: FieldsArgument) -> S:
        twin = copy.copy(self)
        twin._fields = Fields.parse(fields, self._resolve)
        return twin

    def _checked(self, index: int) -> int:
        return int(_checks.indices([operator.index(index)], len(self))[0])

    def _gather(self, field: Field, indices: NDArray[np.int64]) -> Any:
        assert not isinstance(field, Image)
        return indices.copy() if isinstance(field, Index) else self._values(field, indices)

    def _image_field(self, image: Image, pipeline: _core.Pipeline, max_bytes: int) -> _core.Field:
        mode = image.mode or "RGB"
        return _core.ImageField(
            self._records(image.name),
            pipeline,
            mode=_core.ColorMode.__members__.get(mode, _core.ColorMode.other),
            has_alpha=mode in MODES_WITH_ALPHA,
            exif=bool(image.exif),
            max_bytes=max_bytes,
            fallback=_pillow.decoder(mode, image.exif, max_bytes),
        )

    def _load(self, field: Field, index: int) -> Any:
        if not isinstance(field, Image):
            return self._gather(field, np.array([index], np.int64))[0]
        try:
            return self._image_field(field, _AS_DECODED, MAX_SAMPLE_BYTES).load(index)
        except _core.BadSample as cause:
            raise self._error(index, field.name, str(cause)) from None

    def _error(self, index: int, field: str | None, cause: str) -> DataError:
        which = f"sample {index}" + (f", field {field!r}" if field else "")
        message = printable(f"{self.locate(index)} ({which}): {cause}")
        return DataError(message, self._path(index), index, field)
