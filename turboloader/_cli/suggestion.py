"""Finds a line of code that loads a dataset, or the reason why no line is sure to be right."""

import contextlib
import os
import re
from typing import Any, NamedTuple

from turboloader import (
    COCO,
    HDF5,
    Array,
    Arrays,
    Audio,
    Image,
    Label,
    Loader,
    TFRecord,
    Video,
    WebDataset,
    Zarr,
    transforms,
)
from turboloader._cli.summary import DatasetSummary, FieldSummary, summarise
from turboloader._sources.annotated.base import AnnotatedImages
from turboloader._sources.splits import splits_in
from turboloader._util.errors import listed

_MASK = re.compile(r"(^|[-_/])(masks?|msk|segmentations?)$", re.IGNORECASE)
_COORDINATES = re.compile(r"(^|[-_/.])(b?box(es)?|keypoints?|xmin)($|[-_/.])", re.IGNORECASE)
_FIRST_BATCH_BYTES = 2**26
_SPARSE_PARTS = ({"data", "indices", "indptr"}, {"data", "ir", "jc"})  # SciPy and MATLAB.


class Suggestion(NamedTuple):
    dataset: DatasetSummary
    obstacle: str | None = None  # It says why no line is sure to be right.


def suggest(path: Any, fields: list[str] | None, options: dict[str, Any]) -> Suggestion:
    dataset = summarise(path, fields, options)
    if isinstance(dataset.source, AnnotatedImages):
        return Suggestion(dataset)
    if fields is None and isinstance(dataset.source, HDF5 | Zarr):
        if "groups" not in options and (pattern := _group_pattern(dataset)):
            try:
                dataset = summarise(path, None, {"groups": pattern})
            except ValueError as error:
                return Suggestion(dataset, f"its groups {pattern} are not alike: {error}")
        if training := _training_fields(dataset) or _anndata_fields(dataset):
            chosen = summarise(path, training, dataset.options)
            dataset = DatasetSummary(chosen.source, chosen.options, chosen.chosen, dataset.groups)
    obstacles = (
        ()
        if fields or _anndata_fields(dataset)
        else (obstacle for find in _OBSTACLES if (obstacle := find(dataset)))
    )
    return Suggestion(dataset, next(iter(obstacles), None) or _failure_of_first_batch(dataset))


def loader_code(path: str | list[str], dataset: DatasetSummary) -> str:
    """Returns two lines of Python, which import and build a loader for the dataset."""
    if isinstance(dataset.source, AnnotatedImages) and "boxes" in dataset.source._field_names():
        return _detection_code(path, dataset)
    names, fields = {"Loader"}, []
    for field in (each.declaration for each in dataset.chosen):
        if isinstance(field, Image) and field != Image(field.name):  # Its bare name says more.
            fields.append(repr(field.name))
        elif isinstance(field, Video | Audio):
            names.add(type(field).__name__)
            given = (
                "pad='edge'"
                if isinstance(field, Video)
                else f"{field.rate}, seconds={field.seconds}"
            )
            fields.append(f"{type(field).__name__}({field.name!r}, {given})")
        elif isinstance(field, Image | Array | Label):
            names.add(type(field).__name__)
            pad = ", pad=0" if isinstance(field, Array) else ""
            fields.append(f"{type(field).__name__}({field.name!r}{pad})")
        else:
            fields.append(repr(field))
    wanted = f"fields={fields[0]}" if len(fields) == 1 else f"fields=[{', '.join(fields)}]"
    arguments = [repr(path), "batch_size=64", f"shuffle={dataset.shuffle!r}", wanted]
    if dataset.options:
        names.add(kind := type(dataset.source).__name__)
        given = ", ".join(f"{key}={value!r}" for key, value in dataset.options.items())
        arguments[0] = f"{kind}({path!r}, {given}, {arguments.pop()})"
    imports = sorted(names)
    if dataset.chosen[0].has_pixels:
        imports.append("transforms as T")
        arguments.append("transform=T.RandomResizedCrop(224) | T.ToTensor()")
    return f"from turboloader import {', '.join(imports)}\nloader = Loader({', '.join(arguments)})"


def _detection_code(path: str | list[str], dataset: DatasetSummary) -> str:
    source = dataset.source
    given = (
        [source.root, path] if isinstance(source, COCO) else [path, dataset.options.get("split")]
    )
    opened = f"{source._format}({', '.join(repr(each) for each in given if each is not None)})"
    return (
        f"from turboloader import {source._format}, Loader, transforms as T\n"
        f"loader = Loader({opened}, batch_size=16, shuffle=True, "
        "transform=T.LetterBox(640) | T.ToTensor())"
    )


def _unnumbered(name: str) -> str:
    return re.sub(r"[0-9]+", "*", name)


def _largest(summaries: list[FieldSummary]) -> FieldSummary:
    return max(summaries, key=lambda field: field.bytes * field.samples)


def _group_pattern(dataset: DatasetSummary) -> str | None:
    """Returns a pattern such as data/demo_*, if the largest array is in one of several episodes."""
    steps = _largest(dataset.chosen).name.split("/")
    pattern, depth = steps[:-1], 0
    for level, group in enumerate(steps[:-1]):
        above, below = "/".join([*steps[:level], ""]), _unnumbered("/".join(steps[level + 1 :]))
        siblings = {}
        for field in dataset.all_fields:
            name, _, rest = field.name.removeprefix(above).partition("/")
            if field.name.startswith(above) and _unnumbered(rest) == below:
                siblings[name] = field.samples
        if sum(_unnumbered(name) == _unnumbered(group) for name in siblings) > 1:
            pattern[level], depth = _unnumbered(group), level + 1
        elif len(set(siblings.values())) > 1 and not any(map(splits_in, siblings)):
            pattern[level], depth = "*", level + 1
    return "/".join(pattern[:depth]) or None


def _sparse_matrix(dataset: DatasetSummary) -> str | None:
    names = {field.name for field in dataset.all_fields}
    for group in sorted({name.rpartition("/")[0] for name in names}):
        if any({f"{group}/{x}".lstrip("/") for x in parts} <= names for parts in _SPARSE_PARTS):
            return f"{group or 'it'} is a sparse matrix, whose rows we do not read"
    return None


def _samples_as_fields(dataset: DatasetSummary) -> str | None:
    """Finds fields that differ only in a number, or in the name of their group."""
    largest = _largest(dataset.chosen)
    if not (largest.is_image or largest.column.shape):
        return None
    for essence in (_unnumbered, lambda name: name.partition("/")[2] or name):
        alike = [x.name for x in dataset.all_fields if essence(x.name) == essence(largest.name)]
        if len(alike) > 2 and not any(map(splits_in, alike)):
            return f"each of {listed(alike, 3)} may be a field, or hold samples of its own"
    return None


def _fields_as_samples(dataset: DatasetSummary) -> str | None:
    """Finds masks among the images, and files such as x.npy and y.npy laid end to end."""
    source, names = dataset.source, list(getattr(dataset.source, "classes", []))
    some = range(min(len(source), 16))
    if isinstance(source, WebDataset):
        names = [source._with_fields("__key__")[index] for index in some]
    if 0 < sum(bool(_MASK.search(name)) for name in names) < len(names):
        return "some of its images seem to be masks; pair them with ImageFiles(images, masks=...)"
    if isinstance(source, Arrays):
        files = sorted({os.path.basename(group.location.path) for group in source._array_groups})
        if len(set(map(_unnumbered, files))) > 1:
            return f"{listed(files, 3)} may be shards, or fields to name as in Arrays(x=..., y=...)"
    return None


def _encoded_arrays(dataset: DatasetSummary) -> str | None:
    """Finds fields whose bare names would not give what their writer meant."""
    for name, column in ((field.name, field.column) for field in dataset.chosen):
        if column.is_transposed and len(column.shape or ()) > 1:
            return (
                f"MATLAB reverses the axes of {name!r}; use Image or Mask fields for upright "
                "images, and sample='whole' if the file is one sample"
            )
        is_bytes = isinstance(dataset.source, TFRecord) and column.kind == "bytes"
        if is_bytes and (tensors := dataset.source._column(Array(name, shape=-1))).is_guess:
            return f"{name!r} holds serialized tensors; use Array({name!r}, '{tensors.dtype}')"
    return None


def _coordinates(dataset: DatasetSummary) -> str | None:
    """Finds boxes and points, which a crop would leave behind if they were plain arrays."""
    found = (x.name for x in dataset.chosen if not x.is_image and _COORDINATES.search(x.name))
    if dataset.chosen[0].is_image and (name := next(found, None)):
        return (
            f"{name!r} seems to hold places in the image, and the file does not say in what "
            "format; declare it with Boxes or Keypoints, as the guide to detection shows"
        )
    return None


_OBSTACLES = (_coordinates, _sparse_matrix, _samples_as_fields, _fields_as_samples, _encoded_arrays)


def _training_fields(dataset: DatasetSummary) -> list[str]:
    """Names the fields of the training split, if the file holds other splits too."""
    splits = {field.name: splits_in(field.name) for field in dataset.all_fields}
    training = [field for field in dataset.all_fields if splits[field.name] == {"train"}]
    if not training or not any(splits[x.name] - {"train"} for x in dataset.chosen):
        return []
    [group] = [group for group in dataset.groups if _largest(training) in group]
    return [field.name for field in group if splits[field.name] <= {"train"}]


def _anndata_fields(dataset: DatasetSummary) -> list[str]:
    """Names the matrix of an AnnData file, and the codes of its cells' categories."""
    names = [field.name for field in dataset.all_fields]
    if "X" not in names or not any(name.startswith("var/") for name in names):
        return []
    return ["X", *(name for name in names if re.fullmatch("obs/[^/]+/codes", name))]


def _failure_of_first_batch(dataset: DatasetSummary) -> str | None:
    """Loads a first batch, which may show samples that do not go together."""
    sample_bytes = sum(2**16 if field.is_image else field.bytes for field in dataset.chosen)
    loader = Loader(
        dataset.source,
        min(max(_FIRST_BATCH_BYTES // max(sample_bytes, 1), 1), 16),
        num_workers=0,
        transform=transforms.CenterCrop(1) if dataset.chosen[0].has_pixels else None,
        output="numpy",
        on_error="skip",
        seed=0,
        distributed=False,
    )
    try:
        with contextlib.closing(loader):
            next(iter(loader), None)
    except ValueError as error:
        return f"its first batch fails: {error}"
    return None
