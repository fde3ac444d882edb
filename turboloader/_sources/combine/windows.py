"""`Windows`, which cuts arrays into runs of tokens or time steps, or into patches."""

import bisect
import itertools
from collections.abc import Sequence
from typing import Literal

from turboloader._fields.array import Array
from turboloader._fields.declarations import Fields, FieldsArgument, as_array
from turboloader._io.paths import natural_key
from turboloader._sources.arrays.array_group import ArrayGroup
from turboloader._sources.arrays.base import GridSource
from turboloader._sources.arrays.stored import is_string_type
from turboloader._sources.arrays.windowing import FileRun, Windowing
from turboloader._sources.base import SampleLocation, Source
from turboloader._util import checks
from turboloader._util.errors import bad_file


class Windows(GridSource):
    """Makes a sample of each window over the leading axes of a source's arrays.

    Use it for runs of tokens or time steps, and for patches of large arrays. What is left over at
    the end of an axis is dropped.

    Args:
        source: An `HDF5`, `Zarr` or `Arrays` source, or a contiguous subset of one.
        shape: The extents of a window, from the first axis on. Further axes come whole.
        stride: The step from one window to the next. By default it is `shape`, so that windows do
            not overlap.
        across: Whether a window may run on from one file into the next. The files of a folder or a
            glob are then in natural order, so that month_2 comes before month_10.
        short: What to do with a file that is smaller than a window: "raise" a `DataError`, or
            "drop" the file.
        fields: The fields that each sample has. By default they are the source's.

    Example:
        ```python
        tokens = turboloader.Arrays(x=turboloader.Raw("train.bin", "uint16"))
        source = turboloader.Windows(tokens, 1025, stride=1024)
        ```
    """

    __module__ = "turboloader"

    def __init__(
        self,
        source: Source,
        shape: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        across: bool = False,
        *,
        short: Literal["raise", "drop"] = "raise",
        fields: FieldsArgument | None = None,
    ) -> None:
        if not isinstance(source, GridSource) or isinstance(source, Windows):
            raise TypeError(f"Windows takes an HDF5, Zarr or Arrays source, not {source!r}")
        if not isinstance(source._selection, range | None):
            raise ValueError("Windows needs a contiguous subset, such as subset(range(a, b))")
        self._remote_paths = source._remote_paths
        self._source = source
        self._window = checks.extents("shape", shape, least=1)
        self._stride = self._window if stride is None else checks.extents("stride", stride, least=1)
        if not isinstance(stride, Sequence | None) and len(self._stride) == 1:
            self._stride *= len(self._window)
        if not 0 < len(self._window) == len(self._stride):
            raise ValueError(f"shape {self._window} needs axes, and a stride for each: {stride}")
        self._across = bool(across)
        self._drops = checks.one_of("short", short, ["raise", "drop"]) == "drop"
        super().__init__(fields)

    def _read_array_groups(self, names: list[str] | None) -> Sequence[ArrayGroup]:
        source, array_groups = self._source, list(self._source._array_groups)
        paths = [group.location.path for group in array_groups]
        if not (self._across and source._files_were_listed and paths == sorted(paths)):
            return array_groups
        if source._selection is not None and paths != sorted(paths, key=natural_key):
            raise ValueError(
                "across=True joins these files in natural order, but the subset counts their rows "
                "in the order of their names, with 10 before 2; open them as a list, in order"
            )
        return sorted(array_groups, key=lambda group: natural_key(group.location.path))

    def _open(self, fields: Fields | None) -> Fields:
        if fields is not None and fields.names:
            wanted = map(as_array, fields.stored)
            whole = [Array(field.name, field.dtype, unpack=field.unpack) for field in wanted]
            self._source = self._source._with_fields(whole)
        fields = fields or self._source._fields
        self._source._size()  # This raises if its arrays differ in length.
        self._array_groups = self._read_array_groups(None)
        names = self._source._fields.names or list(self._array_groups[0].arrays)
        shapes = [self._leading_shape(group, names) for group in self._array_groups]
        self._row_starts = [0, *itertools.accumulate(shape[0] for shape in shapes)]
        rows = self._source._selection
        assert isinstance(rows, range | None)
        if rows is None:
            rows = range(self._row_starts[-1])
        elif self._source._sample == "whole":
            rows = range(self._row_starts[rows.start], self._row_starts[rows.stop])

        if self._across:
            self._check_stackable(names)
            runs = [self._file_run(range(len(shapes)), rows, shapes[0])]
        else:
            runs = [self._file_run(range(n, n + 1), rows, shape) for n, shape in enumerate(shapes)]
        self._cut = Windowing(runs, self._window, self._stride)
        if not self._count():
            longest = max(shapes)
            raise ValueError(f"no window of {self._window} fits: the longest array has {longest}")
        for field in fields.stored if self._across else []:
            self._arrays_of(as_array(field))
        if not self._drops:
            self._refuse_short_files(runs, shapes, rows)
        return fields

    def _refuse_short_files(
        self, runs: list[FileRun], shapes: list[tuple[int, ...]], rows: range
    ) -> None:
        """A subset may take any part of a file, so one that it cuts into is not judged."""
        for number in range(0 if self._across else len(runs)):
            start, stop = self._row_starts[number : number + 2]
            if rows.start <= start < stop <= rows.stop and 0 in runs[number].counts:
                location = self._array_groups[number].location
                raise bad_file(
                    location.path,
                    f"{location.within or 'it'} has the shape {shapes[number]}, which is too short "
                    f"for a window of {self._window}; pass short='drop' to leave such files out",
                )

    def _check_unchanged(self) -> None:
        self._source._check_unchanged()

    def _leading_shape(self, group: ArrayGroup, names: list[str]) -> tuple[int, ...]:
        rank = len(self._window)
        shapes = {name: group.arrays[name].shape for name in names}
        for name in names:
            if group.arrays[name].holds_objects:
                raise ValueError(f"{name!r} has values of variable length, so it has no windows")
        leading = {shape[:rank] for shape in shapes.values()}
        if len(leading) > 1 or len(min(leading)) < rank:
            raise ValueError(
                f"windows of {self._window} need fields that agree in their first {rank} axes, "
                f"but in {group.location} the shapes are {shapes}"
            )
        return leading.pop()

    def _check_stackable(self, names: list[str]) -> None:
        for name in names:
            rest = {array.shape[1:] + array.inner_shape for array in self._arrays(name)}
            if len(rest) > 1:
                raise ValueError(f"across=True needs rows of one shape, but {name!r} has {rest}")
            types = {x.value_type.str for x in self._arrays(name) if is_string_type(x.value_type)}
            if len(types) > 1:
                raise ValueError(f"across=True needs strings of one width, but {name!r} is {types}")

    def _file_run(self, files: range, rows: range, shape: tuple[int, ...]) -> FileRun:
        origin, end = self._row_starts[files.start], self._row_starts[files.stop]
        first = min(max(rows.start, origin), end)
        axes = zip(
            (min(rows.stop, end) - first, *shape[1:]), self._window, self._stride, strict=True
        )
        counts = tuple(max(0, (extent - window) // stride + 1) for extent, window, stride in axes)
        return FileRun(files, first - origin, counts)

    def _locate(self, index: int, field: str | None = None) -> SampleLocation:
        run, (row, *rest) = self._windowing.find(index)
        row += self._row_starts[run.files.start]
        number = bisect.bisect_right(self._row_starts, row) - 1
        path, within = self._source._locate_in(self._array_groups[number], field)
        corner = ", ".join(map(str, [row - self._row_starts[number], *rest]))
        return SampleLocation(path, ", ".join(filter(None, [within, f"window at [{corner}]"])))
