"""Finds out what a dataset holds, and a good way to load it, without being told its fields."""

import contextlib
import dataclasses
import io
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import turboloader
from turboloader import _core
from turboloader._fields import pillow
from turboloader._fields.array import Array
from turboloader._fields.audio import Audio
from turboloader._fields.column import Column
from turboloader._fields.declarations import Field
from turboloader._fields.image import Image
from turboloader._fields.label import Label
from turboloader._fields.objects import ObjectField
from turboloader._fields.video import Video
from turboloader._sources import formats
from turboloader._sources.annotated.base import AnnotatedImages
from turboloader._sources.arrays.array_group import UnitsDiffer, UnpairedFields
from turboloader._sources.base import Source
from turboloader._sources.records.tfrecord import NoExamples
from turboloader._util.errors import bad_file, listed, warn

_NAMES_OF_LABELS = ("label", "class", "category", "species", "breed", "target")


@dataclasses.dataclass
class FieldSummary:
    """What the commands know about one field of a dataset."""

    name: str
    samples: int
    column: Column
    is_image: bool  # It holds encoded images, or names their files.
    meaning: Field  # Its bare name stands for this.
    media: Video | Audio | None = None  # It holds such files, which this would load.

    @property
    def bytes(self) -> int:
        """The rough size of one sample's value."""
        if self.column.dtype is None or self.column.shape is None:
            return 10**9 if self.is_image or self.media else 0
        return self.column.dtype.itemsize * math.prod(extent or 100 for extent in self.column.shape)

    @property
    def has_pixels(self) -> bool:
        return self.is_image or isinstance(self.media, Video)

    @property
    def declaration(self) -> Field:
        """What to write in `fields=` to load this field."""
        if isinstance(self.meaning, ObjectField):
            return self.name
        if self.media:
            return self.media
        if self.is_image:
            is_own = isinstance(self.meaning, Image) and self.meaning.name == self.name
            return self.meaning if is_own else Image(self.name)
        if self.column.kind == "text" and self.name.lower() in _NAMES_OF_LABELS:
            return Label(self.name)
        is_ragged = self.column.kind == "numbers" and None in (self.column.shape or ())
        return Array(self.name, pad=0) if is_ragged or self.column.has_gaps else self.name


@dataclasses.dataclass
class DatasetSummary:
    """What a dataset holds, and how it was opened.

    Attributes:
        source: The dataset, opened with the fields of `chosen`.
        options: The arguments that it took to open it, such as `missing="drop"`.
        chosen: Fields that can be loaded together, with the images first.
        groups: All the fields. Those in one group have their rows for the same samples.
    """

    source: Source
    options: dict[str, Any]
    chosen: list[FieldSummary]
    groups: list[list[FieldSummary]]

    @property
    def all_fields(self) -> list[FieldSummary]:
        return [field for group in self.groups for field in group]

    @property
    def shuffle(self) -> Any:
        chunking = self.source._chunking()
        return "chunks" if chunking is not None and chunking.is_wasteful else True


def _holds_images(source: Source, name: str, column: Column) -> bool:
    if source._holds_images(name) or source._names_images(name):
        return True
    is_bytes = column.dtype == np.uint8 and len(column.shape or ()) == 1
    if not (len(source) and (column.kind == "bytes" or is_bytes)):
        return False
    # Several samples are tried, since any one may be damaged.
    size = len(source)
    for index in sorted({*range(min(size, 8)), *(n * (size - 1) // 16 for n in range(17))}):
        with contextlib.suppress(_core.BadSample):
            value = _core.PlainField(column.values).load(index, source._read_options())
            if pillow.is_image(io.BytesIO(value)):
                return True
    return False


def _media_in(source: Source, name: str, column: Column) -> Video | Audio | None:
    """Goes by the first value, which is a file's content or its path."""
    meaning, found = source._meaning(name), None
    if isinstance(meaning, Video | Audio):
        found = "video" if isinstance(meaning, Video) else "audio"
    elif len(source) and (
        column.kind == "bytes" or (column.kind == "text" and isinstance(source, turboloader.Table))
    ):
        with contextlib.suppress(_core.BadSample):
            value = bytes(_core.PlainField(column.values).load(0, source._read_options())[:512])
            path = name if column.kind == "bytes" else value.decode(errors="replace")
            fitting = (
                x
                for x in formats.MEDIA
                if x.matches_content("", value) or x.matches_suffix(f"x.{path}")
            )
            found = next((each.name for each in fitting), None)
    if found == "video":
        return Video(name, pad="edge")
    return Audio(name, rate=16000, seconds=2) if found else None


def _summarise_fields(source: Source) -> list[FieldSummary]:
    summaries = []
    for name in source._fields.names:
        media = _media_in(source, name, column := source._column(name))
        is_image = not media and _holds_images(source, name, column)
        summaries.append(
            FieldSummary(name, len(source), column, is_image, source._meaning(name), media)
        )
    return summaries


def _open_apart(path: Any, names: list[str] | None, options: dict[str, Any]) -> list[Source]:
    """Returns a source for each group of fields that can be loaded together."""
    try:
        source = turboloader.open(path, names, **options)
        source._size()  # This raises if its arrays differ in length.
        return [source]
    except UnpairedFields as error:
        return [each for group in error.groups for each in _open_apart(path, group, options)]
    except UnitsDiffer as error:
        if not error.others:
            raise
        warn(f"a field is left out, since in {error}")
        return _open_apart(path, error.others, options)


def summarise(path: Any, fields: list[str] | None, given: Mapping[str, Any]) -> DatasetSummary:
    """Opens a dataset with these fields, or else with its largest group of fields."""
    options = dict(given)
    try:
        if fields is None:
            sources = _open_apart(path, None, options)
        else:
            sources = [turboloader.open(path, fields, **options)]
    except NoExamples:
        options["raw"] = True
        sources = [turboloader.open(path, fields, **options)]

    if isinstance(annotated := sources[0], AnnotatedImages) and fields is None:
        sources = [annotated._with_fields(annotated._field_names())]
    by_source = [(source, _summarise_fields(source)) for source in sources]
    source, chosen = max(by_source, key=lambda each: sum(x.bytes * x.samples for x in each[1]))
    if isinstance(source, turboloader.WebDataset) and fields is None:
        chosen = _complete_fields(source, chosen)
        if any(field.samples < len(source) for field in chosen):
            options["missing"] = "drop"
            source = turboloader.open(path, [each.declaration for each in chosen], **options)
    chosen = sorted(chosen, key=lambda field: not (field.is_image or field.media))
    source = source._with_fields([each.declaration for each in chosen])
    return DatasetSummary(source, options, chosen, [summaries for _, summaries in by_source])


def _complete_fields(
    source: turboloader.WebDataset, summaries: list[FieldSummary]
) -> list[FieldSummary]:
    """Returns the members that every sample has. Images in several formats become alternatives."""
    members = [field for field in summaries if field.name != "__key__"]
    for field in members:
        field.samples = int(source._having([field.name]).sum())
    complete = [field for field in members if field.samples == len(source)]
    partial = [field for field in members if field.is_image and field not in complete]
    either = ";".join(field.name for field in partial)
    if partial and source._having([either]).all():
        complete.append(dataclasses.replace(partial[0], name=either, samples=len(source)))
    usual = complete or [field for field in members if 2 * field.samples > len(source)]
    if not complete:
        _refuse_halves(source, members)
    return usual or summaries[:1]


def _refuse_halves(source: turboloader.WebDataset, members: list[FieldSummary]) -> None:
    """Images and labels in separate folders have different keys, so each is half a sample."""
    common = [field for field in members if field.samples >= max(len(source) / 4, 2)]
    images = [field.name for field in common if field.is_image]
    first = ";".join(images) or (common[0].name if common else "")
    for other in (x.name for x in common if not x.is_image and x.name != first):
        if not source._having([first, other]).any():
            raise bad_file(
                source._locate(0).path,
                f"no sample is whole: none has both {listed([first, other])}. A sample's members "
                "must have the same name up to the first dot, and lie in the same folder and shard",
            )
