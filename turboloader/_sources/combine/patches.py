"""`Patches`, which cuts random boxes out of volumes."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from turboloader import _core
from turboloader._fields import padding
from turboloader._fields.array import Array
from turboloader._fields.column import Column
from turboloader._fields.declarations import Field, Fields, FieldsArgument, as_array
from turboloader._fields.label import Label
from turboloader._sources.arrays.base import GridSource
from turboloader._sources.base import SampleLocation, Source
from turboloader._sources.combine.voxels import labelled_voxels
from turboloader._util import checks
from turboloader._util.errors import bad_file


class Patches(Source):
    """Makes samples of random boxes in volumes, such as scans. All fields get the same box.

    Only the chunks under a box are read. Each epoch draws new boxes. So does each
    `patches[i]`, from Python's `random`.

    Args:
        source: An `HDF5`, `Zarr` or `Arrays` source. Each of its files or groups is one volume.
        shape: The extents of a patch, which cut the last axes of each array. A volume that is too
            short is centred, and each field's `pad` fills the rest.
        per_file: How many samples each volume gives in an epoch, whatever its size.
        around: The name of an array of class numbers, in which 0 is the background.
        p: With `around`, the chance that a patch is centred on a voxel of a random class.
        flip: The axes of the patch that are each flipped with a chance of one half.
        turn: Two axes of the patch, in whose plane it makes 0 to 3 quarter turns.
        fields: The fields that each sample has. By default they are the source's.

    Example:
        ```python
        scan = turboloader.Zarr("scan.zarr")
        cubes = turboloader.Patches(scan, (32, 32, 32), per_file=8, flip=(0, 1, 2))
        assert cubes[0].shape == (32, 32, 32)
        ```
    """

    __module__ = "turboloader"
    _is_random = True

    def __init__(
        self,
        source: Source,
        shape: int | Sequence[int],
        per_file: int = 1,
        around: str | None = None,
        p: float = 1 / 3,
        flip: int | Sequence[int] = (),
        turn: Sequence[int] | None = None,
        *,
        fields: FieldsArgument | None = None,
    ) -> None:
        if not isinstance(source, GridSource):
            raise TypeError(
                f"Patches takes an HDF5, Zarr or Arrays source, or its subset(...), not {source!r}"
            )
        if source._selection is not None and source._sample != "whole":
            raise ValueError("to pick volumes by subset, open the source with sample='whole'")
        self._shape = checks.extents("shape", shape, least=1)
        if not self._shape:
            raise ValueError("shape needs at least one axis")
        if not (isinstance(p, int | float) and 0 <= p <= 1):
            raise ValueError(f"p must be between 0 and 1, not {p!r}")
        self._remote_paths = source._remote_paths
        self._source = source
        self._per_file = checks.integer("per_file", per_file, 1, 2**32)
        self._around = around
        self._chance = 0.0 if around is None else float(p)
        self._flips = sorted(set(self._axes("flip", flip)))
        self._turn = None if turn is None else self._plane(turn)
        self._voxels: list[list[Any]] | None = None
        self._format = source._format
        super().__init__(fields)

    def _axes(self, name: str, given: Any) -> list[int]:
        rank = len(self._shape)
        axes = checks.extents(name, given, least=-rank)
        if any(axis >= rank for axis in axes):
            raise ValueError(f"{name} counts the {rank} axes of the patch from 0, not as {given!r}")
        return [axis % rank for axis in axes]

    def _plane(self, turn: Sequence[int]) -> tuple[int, int]:
        axes = self._axes("turn", turn)
        if len(axes) != 2 or axes[0] == axes[1] or self._shape[axes[0]] != self._shape[axes[1]]:
            raise ValueError(f"turn needs two axes of equal extent in {self._shape}, not {turn!r}")
        return axes[0], axes[1]

    def _open(self, fields: Fields | None) -> Fields:
        fields = fields or self._source._fields
        if fields.has_objects:
            raise ValueError("boxes and keypoints cannot follow Patches")
        for field in fields.stored if len(self._shape) != 2 else ():
            if not isinstance(field, str) and field._geometry.is_pixels:
                raise ValueError(
                    f"{type(field).__name__} is for patches with two axes; write "
                    f"Array({field.name!r}), which gets the same box as the other fields"
                )
        names = list(dict.fromkeys([*fields.names, *filter(None, [self._around])]))
        whole = [self._whole(field) for field in fields.stored]
        self._volumes = self._source._as_wholes([*whole, *names[len(fields.names) :]])
        self._extents = [self._extents_of(n, names) for n in range(len(self._volumes))]
        if self._around is not None and self._voxels is None:
            self._voxels = labelled_voxels(self._volumes, self._around, len(self._shape))
        for field in fields.stored:
            self._whole_column(field)
        return fields

    @staticmethod
    def _whole(field: Field) -> Array | Label:
        if isinstance(field, Label):
            return field
        array = as_array(field)
        return Array(array.name, array.dtype, unpack=array.unpack)

    def _extents_of(self, number: int, names: list[str]) -> tuple[int, ...]:
        """An array with fewer axes than a patch, such as a scan's label, comes whole."""
        group = self._volumes._array_groups[self._volumes._stored_index(number)]
        rank = len(self._shape)
        shapes = {name: group.arrays[name].shape for name in names}
        found = {shape[-rank:] for shape in shapes.values() if len(shape) >= rank}
        if len(found) != 1 or len(shapes.get(self._around or "", self._shape)) < rank:
            cause = (
                f"patches of {self._shape} need arrays that agree in their last {rank} axes, but "
                f"the shapes {group.location.within} are {shapes}"
            )
            raise bad_file(group.location.path, " ".join(cause.split()))
        return found.pop()

    def _count(self) -> int:
        return len(self._volumes) * self._per_file

    def _locate(self, index: int, field: str | None = None) -> SampleLocation:
        number, patch = divmod(index, self._per_file)
        path, within = self._volumes._locate(self._volumes._stored_index(number), field)
        return SampleLocation(path, ", ".join(filter(None, [within, f"patch {patch}"])))

    def _definition(self) -> str:
        return str([self._shape, self._around, self._chance, self._flips, self._turn])

    def _check_unchanged(self) -> None:
        self._volumes._check_unchanged()

    def _sampler(self) -> _core.PatchSampler:
        voxels = self._voxels or [[]] * len(self._extents)
        volumes = list(map(_core.Volume, self._extents, voxels))
        return _core.PatchSampler(
            volumes, self._shape, self._per_file, self._chance, self._flips, self._turn
        )

    def _request(self, field: Field) -> Array | Label:
        request = super()._request(field)
        if isinstance(request, Label):
            return request
        return dataclasses.replace(request, pad=getattr(field, "pad", None))

    def _whole_column(self, given: Field) -> Column:
        field, rank = self._request(given), len(self._shape)
        column = self._volumes._column(self._whole(field))
        if isinstance(field, Label) or len(column.shape or ()) < rank:
            repeats = _core.Selection(np.arange(self._count()) // self._per_file)
            column = dataclasses.replace(column, values=_core.Selected(column.values, repeats))
        else:
            column = self._patches_of(field, column)
        if isinstance(field, Label):
            return column
        return column.selected(field.name, field.select).converted(field.name, None, field.shape)

    def _patches_of(self, field: Array, column: Column) -> Column:
        if column.kind != "numbers" or column.shape is None:
            raise ValueError(f"{field.name!r} is {column.describe()}, which has no patches")
        for number, extents in enumerate(self._extents if field.pad is None else ()):
            if any(extent < side for extent, side in zip(extents, self._shape, strict=True)):
                raise ValueError(
                    f"{self._volumes.locate(number)} has the shape {extents}, which is too short "
                    f"for a patch of {self._shape}; say what fills the rest, as in "
                    f"Array({field.name!r}, pad=0)"
                )
        pad = None if field.pad is None else padding.pad_as(field.pad, column.dtype, field.name)
        values = _core.Patches(column.values, self._once("sampler", self._sampler), pad)
        shape = (*column.shape[: -len(self._shape)], *self._shape)
        layout = "" if len(self._shape) != 2 else "CHW" if len(shape) == 3 else None
        return dataclasses.replace(column, values=values, shape=shape, layout=layout)

    def __repr__(self) -> str:
        return f"<Patches: {self._size():,} of {self._shape} from {len(self._volumes):,} volumes>"
