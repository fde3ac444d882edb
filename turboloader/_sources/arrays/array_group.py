"""Holds the arrays of one file, and checks that fields and files can go together."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from turboloader._fields.array import Array
from turboloader._io.filesystem import Snapshot
from turboloader._sources.arrays import cf
from turboloader._sources.arrays.stored import StoredArray, is_string_type
from turboloader._sources.base import SampleLocation
from turboloader._util import tensors
from turboloader._util.errors import DataError, listed, printable

_MADE_UP_DIMENSION = re.compile(r"(.*_)?dim_?[0-9]+")  # xarray and NetCDF generate such names.


class ArrayGroup(NamedTuple):
    """The arrays of one file, or of one group that is treated as a file."""

    location: SampleLocation
    arrays: Mapping[str, StoredArray]
    descends: Mapping[str, bool] = {}  # It says whether each dimension's coordinates descend.


def snapshots_of(array_groups: Sequence[ArrayGroup]) -> list[Snapshot]:
    """Returns the snapshot of each file that the arrays are read from, once."""
    found = (
        x for group in array_groups for array in group.arrays.values() for x in array.snapshots
    )
    return list(dict.fromkeys(found))


class UnpairedFields(DataError):
    """The rows of some fields are not of the same samples."""

    groups: list[list[str]]  # Each list holds fields that do go together.


class UnitsDiffer(DataError):
    """A field has other units in one file than in another, as times often do."""

    others: list[str]  # These are the other fields that were asked for.


def count_rows(group: ArrayGroup, fields: Sequence[Array]) -> int:
    """Returns the number of rows, and raises unless the fields agree in their first dimension."""
    arrays = {field.name: group.arrays[field.name].for_field(field) for field in fields}
    lengths = {name: array.shape[0] for name, array in arrays.items()}
    dimensions = {name: x for name, array in arrays.items() if (x := dimension_of(array, 0))}
    if len(set(lengths.values())) > 1:
        found = listed([f"{name} has {length}" for name, length in lengths.items()])
        advice = "name some of equal length with fields=[...]"
        if any("/" in name for name in arrays):
            advice += ", or take each group as a file with groups="
        cause = f"the fields must have the same length, but {found}; {advice}"
    elif len(set(dimensions.values())) > 1:
        found = listed([f"{name} runs along {each}" for name, each in dimensions.items()])
        cause = (
            f"the fields must have the same first dimension, but {found}; name some that do with "
            "fields=[...], or pair their stored values, still packed, by Array(name, unpack=False)"
        )
    else:
        return lengths[fields[0].name]
    groups: dict[object, list[str]] = {}
    for name, length in lengths.items():
        groups.setdefault((length, dimensions.get(name)), []).append(name)
    error = UnpairedFields(printable(f"{group.location}: {cause}"), group.location.path)
    error.groups = list(groups.values())
    raise error


def dimension_of(array: StoredArray, axis: int) -> str | None:
    """Returns the name of an axis, or None if it has none or a library made one up."""
    name = array.dimensions[axis] if axis < len(array.dimensions) else None
    return None if not name or _MADE_UP_DIMENSION.fullmatch(name) else name


def arrays_of(
    array_groups: Sequence[ArrayGroup], field: Array, has_rows: bool
) -> list[StoredArray]:
    """Returns a field's array in each file, and raises unless they can be laid end to end."""
    arrays = [group.arrays[field.name].for_field(field) for group in array_groups]
    model = next((n for n, array in enumerate(arrays) if 0 not in array.shape), 0)
    if len({array.result_type for array in arrays}) > 1:
        wanted = arrays[model].result_type if field.dtype is None else field.dtype
        arrays = [
            dataclasses.replace(array, wanted_type=wanted, is_cast=True)
            if (field.dtype is not None or 0 in array.shape) and tensors.is_numeric(wanted)
            else array
            for array in arrays
        ]
    expected = _traits(arrays[model], array_groups[model], has_rows)
    for group, array in zip(array_groups, arrays, strict=True):
        for subject, found in _traits(array, group, has_rows).items():
            if found != expected.get(subject, found):
                raise _disagreement(
                    group,
                    array_groups[model].location,
                    field.name,
                    subject,
                    found,
                    expected[subject],
                )
    return arrays


def _traits(array: StoredArray, group: ArrayGroup, has_rows: bool) -> dict[str, str]:
    """Returns a phrase for each property that must be the same in all the files that state it."""
    dtype = array.result_type
    if array.holds_objects:
        kind = f"variable-length {getattr(array.element, '__name__', array.element)}"
    elif tensors.is_numeric(dtype):
        kind = str(dtype)
    else:
        kind = array.value_type.str[:2] if is_string_type(dtype) else str(array.value_type)
    traits = {"type": f"is {kind} with {len(array.shape + array.inner_shape)} axes"}
    if units := cf.units(array.attributes):
        traits["units"] = f"has the units {units!r}"
    if calendar := cf.calendar(array.attributes):
        traits["calendar"] = f"has the calendar {calendar!r}"
    names = [dimension_of(array, axis) or "?" for axis in range(len(array.dimensions))]
    for axes in (names, names[1:]):  # Files may name their first dimensions differently.
        traits[f"axes {sorted(axes)}"] = f"has its dimensions in the order {', '.join(axes)}"
    for name in filter(group.descends.__contains__, names[has_rows:]):
        traits[name + " order"] = f"has its {name} {'de' if group.descends[name] else 'a'}scending"
    return traits


def _disagreement(
    group: ArrayGroup, model: SampleLocation, name: str, subject: str, found: str, expected: str
) -> DataError:
    advice = (
        "make the files agree; or if they mean the same, join a source for each by ConcatDataset"
    )
    if subject == "type":
        advice = f"the files must agree in type, unless numbers are cast by Array({name!r}, dtype)"
    message = printable(
        f"{group.location}: {name!r} {found}, but in {model} it {expected}; {advice}"
    )
    if subject != "units":
        return DataError(message, group.location.path, None, name)
    error = UnitsDiffer(message, group.location.path, None, name)
    error.others = [other for other in group.arrays if other != name]
    return error
