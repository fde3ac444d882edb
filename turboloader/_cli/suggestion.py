"""Finds a line of code that loads a dataset, or the reason why no line is sure to be right."""

import contextlib
import os
import re
from typing import Any, NamedTuple

from turboloader import HDF5, Array, Arrays, Image, Loader, TFRecord, WebDataset, Zarr, transforms
from turboloader._cli.survey import FieldSummary, Survey, survey
from turboloader._sources.splits import splits_in
from turboloader._util.errors import listed

_MASK = re.compile(r"(^|[-_/])(masks?|msk|segmentations?)$", re.IGNORECASE)
_TRIAL_BYTES = 2**26
_SPARSE_PARTS = ({"data", "indices", "indptr"}, {"data", "ir", "jc"})  # SciPy's and MATLAB's.


class Suggestion(NamedTuple):
    survey: Survey
    doubt: str | None = None  # Why there is no line.


def suggest(path: Any, fields: list[str] | None, groups: str | None) -> Suggestion:
    found = survey(path, fields, groups)
    if fields is None and isinstance(found.source, HDF5 | Zarr):
        if groups is None and (pattern := _group_pattern(found)):
            try:
                found = survey(path, None, pattern)
            except ValueError as error:
                return Suggestion(found, f"its groups {pattern} are not alike: {error}")
        if training := _training_fields(found):
            chosen = survey(path, training, found.options.get("groups"))
            found = Survey(chosen.source, chosen.options, chosen.chosen, found.groups)
    doubts = () if fields else (doubt for find in _DOUBTS if (doubt := find(found)))
    return Suggestion(found, next(iter(doubts), None) or _failure_of_trial(found))


def loader_code(path: str | list[str], found: Survey) -> str:
    """Gives a program of two lines."""
    names, fields = {"Loader"}, []
    for column in found.chosen:
        field = column.field
        if isinstance(field, Image | Array):
            names.add(type(field).__name__)
            pad = ", pad=0" if isinstance(field, Array) else ""
            fields.append(f"{type(field).__name__}({column.name!r}{pad})")
        else:
            fields.append(repr(field))
    wanted = f"fields={fields[0]}" if len(fields) == 1 else f"fields=[{', '.join(fields)}]"
    arguments = [repr(path), "batch_size=64", f"shuffle={found.shuffle!r}", wanted]
    if found.options:
        names.add(kind := type(found.source).__name__)
        given = ", ".join(f"{key}={value!r}" for key, value in found.options.items())
        arguments[0] = f"{kind}({path!r}, {given}, {arguments.pop()})"
    imports = sorted(names)
    if found.chosen[0].is_image:
        imports.append("transforms as T")
        arguments.append("transform=T.RandomResizedCrop(224) | T.ToTensor()")
    return f"from turboloader import {', '.join(imports)}\nloader = Loader({', '.join(arguments)})"


def _unnumbered(name: str) -> str:
    return re.sub(r"[0-9]+", "*", name)


def _largest(columns: list[FieldSummary]) -> FieldSummary:
    return max(columns, key=lambda column: column.bytes * column.samples)


def _group_pattern(found: Survey) -> str | None:
    """Gives a pattern such as data/demo_*, if the largest array is in one of several episodes."""
    steps = _largest(found.chosen).name.split("/")
    pattern, depth = steps[:-1], 0
    for level, group in enumerate(steps[:-1]):
        above, below = "/".join([*steps[:level], ""]), _unnumbered("/".join(steps[level + 1 :]))
        siblings = {}
        for column in found.columns:
            name, _, rest = column.name.removeprefix(above).partition("/")
            if column.name.startswith(above) and _unnumbered(rest) == below:
                siblings[name] = column.samples
        if sum(_unnumbered(name) == _unnumbered(group) for name in siblings) > 1:
            pattern[level], depth = _unnumbered(group), level + 1
        elif len(set(siblings.values())) > 1 and not any(map(splits_in, siblings)):
            pattern[level], depth = "*", level + 1
    return "/".join(pattern[:depth]) or None


def _sparse_matrix(found: Survey) -> str | None:
    names = {column.name for column in found.columns}
    for group in sorted({name.rpartition("/")[0] for name in names}):
        if any({f"{group}/{x}".lstrip("/") for x in parts} <= names for parts in _SPARSE_PARTS):
            return f"{group or 'it'} is a sparse matrix, whose rows we do not read"
    return None


def _samples_as_fields(found: Survey) -> str | None:
    """Finds fields that differ only in a number, or in the name of their group."""
    largest = _largest(found.chosen)
    if not (largest.is_image or largest.feed.shape):
        return None
    for essence in (_unnumbered, lambda name: name.partition("/")[2] or name):
        alike = [x.name for x in found.columns if essence(x.name) == essence(largest.name)]
        if len(alike) > 2 and not any(map(splits_in, alike)):
            return f"each of {listed(alike, 3)} may be a field, or hold samples of its own"
    return None


def _fields_as_samples(found: Survey) -> str | None:
    """Finds masks among the images, and files such as x.npy and y.npy laid end to end."""
    source, names = found.source, list(getattr(found.source, "classes", []))
    some = range(min(len(source), 16))
    if isinstance(source, WebDataset):
        names = [source._with_fields("__key__")[index] for index in some]
    if 0 < sum(bool(_MASK.search(name)) for name in names) < len(names):
        return "some of its images seem to be masks; pair them with ImageFiles(images, masks=...)"
    if isinstance(source, Arrays):
        files = sorted({os.path.basename(table.place.path) for table in source._tables})
        if len(set(map(_unnumbered, files))) > 1:
            return f"{listed(files, 3)} may be shards, or fields to name as in Arrays(x=..., y=...)"
    return None


def _encoded_arrays(found: Survey) -> str | None:
    """Finds fields whose bare names would not give what their writer meant."""
    for name, feed in ((column.name, column.feed) for column in found.chosen):
        if feed.is_transposed and len(feed.shape or ()) > 1:
            return (
                f"MATLAB reverses the axes of {name!r}; use Image or Mask fields for upright "
                "images, and sample='whole' if the file is one sample"
            )
        is_bytes = isinstance(found.source, TFRecord) and feed.kind == "bytes"
        if is_bytes and (tensors := found.source._column(Array(name, shape=-1))).is_guess:
            return f"{name!r} holds serialized tensors; use Array({name!r}, '{tensors.dtype}')"
    return None


_DOUBTS = (_sparse_matrix, _samples_as_fields, _fields_as_samples, _encoded_arrays)


def _training_fields(found: Survey) -> list[str]:
    """Names those of the training split, if the file has others too."""
    splits = {column.name: splits_in(column.name) for column in found.columns}
    training = [column for column in found.columns if splits[column.name] == {"train"}]
    if not training or not any(splits[x.name] - {"train"} for x in found.chosen):
        return []
    [group] = [group for group in found.groups if _largest(training) in group]
    return [column.name for column in group if splits[column.name] <= {"train"}]


def _failure_of_trial(found: Survey) -> str | None:
    """Loads a first batch, which may show samples that do not go together."""
    sample_bytes = sum(2**16 if column.is_image else column.bytes for column in found.chosen)
    loader = Loader(
        found.source,
        min(max(_TRIAL_BYTES // max(sample_bytes, 1), 1), 16),
        num_workers=0,
        transform=transforms.CenterCrop(1) if found.chosen[0].is_image else None,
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
