"""What a data set holds, and a good way to load it, without being told its fields."""

import contextlib
import dataclasses
import io
import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

import turboloader
from turboloader import _core, _pillow
from turboloader._fields import Array, Field, Image
from turboloader._sources.feed import Feed
from turboloader._sources.grids import UnequalLengths
from turboloader._sources.source import Source
from turboloader._sources.tfrecord import NoExamples


@dataclasses.dataclass
class Column:
    name: str
    samples: int
    feed: Feed
    is_image: bool  # Encoded.

    @property
    def bytes(self) -> int:
        """Of a sample, roughly."""
        if self.feed.dtype is None or self.feed.shape is None:
            return 10**9 if self.is_image else 0
        return self.feed.dtype.itemsize * math.prod(extent or 100 for extent in self.feed.shape)

    @property
    def field(self) -> Field:
        if self.is_image:
            return Image(self.name)
        is_ragged = self.feed.kind == "numbers" and None in (self.feed.shape or ())
        return Array(self.name, pad=0) if is_ragged or self.feed.has_gaps else self.name


@dataclasses.dataclass
class Survey:
    source: Source  # With the fields of `chosen`.
    options: dict[str, Any]  # That it took to open it.
    columns: list[Column]
    chosen: list[Column]  # They can be loaded together. Images come first.

    @property
    def shuffle(self) -> Any:
        chunking = self.source._chunking()
        return "chunks" if chunking is not None and chunking.is_wasteful else True


def _holds_images(source: Source, name: str, feed: Feed) -> bool:
    if source._holds_images(name):
        return True
    is_bytes = feed.dtype == np.uint8 and len(feed.shape or ()) == 1
    if not (len(source) and (feed.kind == "bytes" or is_bytes)):
        return False
    # More than one is looked at, since any may be damaged.
    size = len(source)
    for index in sorted({*range(min(size, 8)), *(n * (size - 1) // 16 for n in range(17))}):
        with contextlib.suppress(_core.BadSample):
            value = _core.PlainField(feed.values).load(index, source._read_options())
            if _pillow.is_image(io.BytesIO(value)):
                return True
    return False


def _columns(source: Source) -> list[Column]:
    feeds = {name: source._feed(name) for name in source._fields.names}
    return [
        Column(n, len(source), feed, _holds_images(source, n, feed)) for n, feed in feeds.items()
    ]


def _group_pattern(names: Iterable[str]) -> str | None:
    """Such as data/demo_*, if all the arrays are in numbered groups."""
    found = [re.match(r"(.*?)[0-9]+/", name) for name in names]
    starts = {match and match[1] for match in found}
    return f"{starts.pop()}*" if len(starts) == 1 and None not in starts else None


def survey(
    path: Any, fields: list[str] | None, groups: str | None, guesses_groups: bool = True
) -> Survey:
    options: dict[str, Any] = {} if groups is None else {"groups": groups}
    try:
        sources = [turboloader.open(path, fields, **options)]
    except NoExamples:
        options["raw"] = True
        sources = [turboloader.open(path, fields, **options)]
    except UnequalLengths as error:
        if fields is not None:
            raise
        by_length: dict[int, list[str]] = {}
        for name, length in error.lengths.items():
            by_length.setdefault(length, []).append(name)
        sources = [turboloader.open(path, names, **options) for names in by_length.values()]

    names = [name for source in sources for name in source._fields.names]
    is_hierarchy = isinstance(sources[0], turboloader.HDF5 | turboloader.Zarr)
    if (
        guesses_groups
        and is_hierarchy
        and not (fields or groups)
        and (pattern := _group_pattern(names))
    ):
        with contextlib.suppress(ValueError):
            return survey(path, fields, pattern)

    found = [(source, _columns(source)) for source in sources]
    source, chosen = max(found, key=lambda each: sum(x.bytes * x.samples for x in each[1]))
    if isinstance(source, turboloader.WebDataset) and fields is None:
        chosen = _complete_columns(source, chosen)
        if any(column.samples < len(source) for column in chosen):
            options["missing"] = "drop"
            source = turboloader.open(path, [each.field for each in chosen], **options)
    chosen = sorted(chosen, key=lambda column: not column.is_image)
    columns = [column for _, each in found for column in each]
    return Survey(source._with_fields([each.field for each in chosen]), options, columns, chosen)


def _complete_columns(source: turboloader.WebDataset, columns: list[Column]) -> list[Column]:
    """Those that every sample has, with images in several formats as alternatives."""
    members = [column for column in columns if column.name != "__key__"]
    for column in members:
        column.samples = int(source._having([column.name]).sum())
    complete = [column for column in members if column.samples == len(source)]
    partial = [column for column in members if column.is_image and column not in complete]
    either = ";".join(column.name for column in partial)
    if partial and source._having([either]).all():
        complete.append(dataclasses.replace(partial[0], name=either, samples=len(source)))
    usual = [column for column in members if 2 * column.samples > len(source)]
    return complete or usual or columns[:1]
