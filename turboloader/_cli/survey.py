"""What a data set holds, and a good way to load it, without being told its fields."""

import contextlib
import dataclasses
import io
import math
from typing import Any

import numpy as np

import turboloader
from turboloader import _core
from turboloader._fields import pillow
from turboloader._fields.array import Array
from turboloader._fields.column import Column
from turboloader._fields.declarations import Field
from turboloader._fields.image import Image
from turboloader._sources.arrays.tables import UnitsDiffer, UnpairedFields
from turboloader._sources.base import Source
from turboloader._sources.records.tfrecord import NoExamples
from turboloader._util.errors import bad_file, listed, warn


@dataclasses.dataclass
class FieldSummary:
    name: str
    samples: int
    feed: Column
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
    chosen: list[FieldSummary]  # They can be loaded together. Images come first.
    groups: list[
        list[FieldSummary]
    ]  # All the columns. Those of a group have rows of the same samples.

    @property
    def columns(self) -> list[FieldSummary]:
        return [column for group in self.groups for column in group]

    @property
    def shuffle(self) -> Any:
        chunking = self.source._chunking()
        return "chunks" if chunking is not None and chunking.is_wasteful else True


def _holds_images(source: Source, name: str, feed: Column) -> bool:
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
            if pillow.is_image(io.BytesIO(value)):
                return True
    return False


def _columns(source: Source) -> list[FieldSummary]:
    feeds = {name: source._column(name) for name in source._fields.names}
    return [
        FieldSummary(n, len(source), feed, _holds_images(source, n, feed))
        for n, feed in feeds.items()
    ]


def _open_apart(path: Any, names: list[str] | None, options: dict[str, Any]) -> list[Source]:
    """Gives a source for each group of fields that can be loaded together."""
    try:
        return [turboloader.open(path, names, **options)]
    except UnpairedFields as error:
        return [each for group in error.groups for each in _open_apart(path, group, options)]
    except UnitsDiffer as error:
        if not error.others:
            raise
        warn(f"a field is left out, since in {error}")
        return _open_apart(path, error.others, options)


def survey(path: Any, fields: list[str] | None, groups: str | None) -> Survey:
    options: dict[str, Any] = {} if groups is None else {"groups": groups}
    try:
        if fields is None:
            sources = _open_apart(path, None, options)
        else:
            sources = [turboloader.open(path, fields, **options)]
    except NoExamples:
        options["raw"] = True
        sources = [turboloader.open(path, fields, **options)]

    found = [(source, _columns(source)) for source in sources]
    source, chosen = max(found, key=lambda each: sum(x.bytes * x.samples for x in each[1]))
    if isinstance(source, turboloader.WebDataset) and fields is None:
        chosen = _complete_columns(source, chosen)
        if any(column.samples < len(source) for column in chosen):
            options["missing"] = "drop"
            source = turboloader.open(path, [each.field for each in chosen], **options)
    chosen = sorted(chosen, key=lambda column: not column.is_image)
    source = source._with_fields([each.field for each in chosen])
    return Survey(source, options, chosen, [columns for _, columns in found])


def _complete_columns(
    source: turboloader.WebDataset, columns: list[FieldSummary]
) -> list[FieldSummary]:
    """Those that every sample has, with images in several formats as alternatives."""
    members = [column for column in columns if column.name != "__key__"]
    for column in members:
        column.samples = int(source._having([column.name]).sum())
    complete = [column for column in members if column.samples == len(source)]
    partial = [column for column in members if column.is_image and column not in complete]
    either = ";".join(column.name for column in partial)
    if partial and source._having([either]).all():
        complete.append(dataclasses.replace(partial[0], name=either, samples=len(source)))
    usual = complete or [column for column in members if 2 * column.samples > len(source)]
    if not complete:
        _refuse_halves(source, members)
    return usual or columns[:1]


def _refuse_halves(source: turboloader.WebDataset, members: list[FieldSummary]) -> None:
    """Images and labels in separate folders have different keys, so each is half a sample."""
    common = [column for column in members if column.samples >= max(len(source) / 4, 2)]
    images = [column.name for column in common if column.is_image]
    first = ";".join(images) or (common[0].name if common else "")
    for other in (x.name for x in common if not x.is_image and x.name != first):
        if not source._having([first, other]).any():
            raise bad_file(
                source._locate(0).path,
                f"no sample is whole: none has both {listed([first, other])}. A sample's members "
                "must have the same name up to the first dot, and lie in the same folder and shard",
            )
