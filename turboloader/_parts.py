"""The fields of a batch: which transform each gets, and how its column is made and finished."""

import abc
import math
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _collate, _core
from turboloader._arguments import Function, TransformArgument
from turboloader._fields import Array, Field, Fields, Image, Index, name_of
from turboloader._seeds import derive
from turboloader._sources.feed import Feed, ImageFeed
from turboloader._sources.source import Source
from turboloader.transforms import _torchvision
from turboloader.transforms._base import Compose, Lambda
from turboloader.transforms._program import SHARED_STREAM, Program


class Part(abc.ABC):
    name: str | None = None
    sample_bytes: float = 0
    is_random = False
    unknown_step: str | None = None  # Of torchvision's, which makes its whole transform Python's.
    channels_last = False
    makes_bfloat16 = False
    stays_a_list = False  # Its samples are not to be stacked.
    advice = "Array(name, pad=...)"  # For samples that differ in shape.

    def column(self, pool: _core.BufferPool | None, max_bytes: int) -> _core.Column | None:
        """None if the core has no share in it. Without a pool, samples are left apart."""
        return None

    @abc.abstractmethod
    def finish(self, column: Any, indices: NDArray[np.int64]) -> Any:
        """An array or a list, with an item for each sample."""


class _ImagePart(Part):
    advice = "a transform such as Resize((h, w)) or CenterCrop"
    sample_bytes = math.inf

    def __init__(
        self, feed: Feed, image: Image, transform: Function | None, stream: int, output: str
    ) -> None:
        self.name = image.name
        self._feed = ImageFeed(feed, image)
        self._stream = stream
        self._program = Program(
            self._steps(transform), output, self._feed.channels, self._feed.has_alpha
        )
        self.channels_last = self._program.channels_last
        self.makes_bfloat16 = self._program.makes_bfloat16
        self.is_random = self._program.is_random

    def _steps(self, transform: Any) -> Sequence[Any]:
        if not _torchvision.is_torchvision(transform):
            return Compose([] if transform is None else [transform]).transforms
        kind = _torchvision.Kind.PIL if self._feed.is_uint8 else _torchvision.Kind.OTHER
        try:
            return _torchvision.translate(transform, kind)[0]
        except _torchvision.Unknown as step:
            self.unknown_step = str(step)
            return [Lambda(_torchvision.Unchanged(transform, kind))]

    def column(self, pool: _core.BufferPool | None, max_bytes: int) -> _core.Column:
        program = self._program
        # The collector cannot see the core's references, so they must not close a cycle.
        callback = weakref.proxy(program) if program.needs_python else None
        return _core.Column(
            self._feed.field(program.head, max_bytes), self._stream, pool, callback, None
        )

    def finish(self, column: Any, indices: NDArray[np.int64]) -> Any:
        return self._program.arrange(column)


class _IndexPart(Part):
    def finish(self, column: Any, indices: NDArray[np.int64]) -> Any:
        return indices.copy()


class _PlainPart(Part):
    def __init__(self, feed: Feed, field: str | Array, functions: Sequence[Function]) -> None:
        self.name = name_of(field)
        self.sample_bytes = feed.sample_bytes
        self._feed = feed
        self._functions = functions
        self._pad: Any = field.pad if isinstance(field, Array) else None
        self._core_pad = None
        if isinstance(field, Array) and field.pad is not None and not functions:
            if feed.kind in ("bytes", "text"):
                raise ValueError(
                    f"pad needs numbers, and {field.name!r} is {feed.kind}; give a dtype"
                )
            self._core_pad = feed.pad_value(field) if feed.kind == "numbers" else None
        self.stays_a_list = feed.kind != "numbers" and not functions and self._pad is None

    def column(self, pool: _core.BufferPool | None, max_bytes: int) -> _core.Column:
        make = self._feed.make
        callback = None if make is None else lambda index, key: make(int(index))
        if pool is None and self._core_pad is not None:
            pool = _core.BufferPool(max_idle=0)
        field = _core.PlainField(self._feed.values)
        return _core.Column(field, SHARED_STREAM, pool, callback, self._core_pad)

    def finish(self, column: Any, indices: NDArray[np.int64]) -> Any:
        if (finish := self._feed.finish) is not None:
            column = finish(column) if isinstance(column, np.ndarray) else list(map(finish, column))
        if isinstance(column, list) and self._feed.kind == "numbers":
            column = [value[()] for value in column]
        for function in self._functions:
            column = [function(value) for value in column]
        if self._pad is not None and isinstance(column, list):
            return _collate.padded(column, self._pad)
        return column


def _match_transforms(fields: Fields, transform: TransformArgument) -> list[tuple[Any, int]]:
    """Each field's transform, and the stream of its random draws."""
    if not isinstance(transform, Mapping):
        takes = [isinstance(field, Image) for field in fields.items]
        if transform is not None and not any(takes):
            if fields.by_default and len(takes) > 1:
                raise ValueError(
                    f"transform needs to know which field holds the images, of {fields.names}; "
                    "pass fields=[...] with that one first"
                )
            takes[0] = True
        return [(transform if each else None, SHARED_STREAM) for each in takes]

    # A field answers to its key in the batch first, and to its name in the source second.
    keys: Sequence[str | None] = fields.keys or [None] * len(fields.items)
    aliases = [(key, name_of(field)) for key, field in zip(keys, fields.items, strict=True)]
    chosen = [next((n for n in names if n and n in transform), None) for names in aliases]
    if unused := [name for name in transform if name not in chosen]:
        known = ", ".join(repr(key or name) for key, name in aliases if key or name)
        raise ValueError(f"transform names {unused[0]!r}, but the fields are {known}")
    return [(transform[n], derive(0, "field", n)) if n else (None, SHARED_STREAM) for n in chosen]


def plan_parts(source: Source, transform: TransformArgument, output: str) -> list[Part]:
    def plan(field: Field, own: Function | None, stream: int) -> Part:
        steps = Compose([] if own is None else [own]).transforms
        functions = [step.lambd for step in steps if isinstance(step, Lambda)]
        is_for_images = len(functions) < len(steps) or _torchvision.is_torchvision(own)
        if isinstance(field, Index):
            if own is not None:
                raise ValueError("Index() takes no transform; name the images first in fields")
            return _IndexPart()
        feed = source._feed(field)
        if isinstance(field, Image):
            return _ImagePart(feed, field, own, stream, output)
        if own is None or (isinstance(transform, Mapping) and not is_for_images):
            return _PlainPart(feed, field, functions)
        if isinstance(field, Array) and field.pad is not None:
            raise ValueError(f"{field.name!r} is taken as an image, so it cannot have a pad")
        return _ImagePart(feed, Image(name_of(field) or ""), own, stream, output)

    matched = zip(source._fields.items, _match_transforms(source._fields, transform), strict=True)
    return [plan(field, *each) for field, each in matched]
