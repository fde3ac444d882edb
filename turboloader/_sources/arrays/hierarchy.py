"""Finds the arrays in a tree of groups, for HDF5 and Zarr alike."""

import abc
import contextlib
import fnmatch
import glob
import itertools
from collections.abc import Generator, Hashable, Iterator, Mapping, Sequence
from typing import Any

from turboloader import _core
from turboloader._fields.declarations import FieldsArgument
from turboloader._io import filesystem
from turboloader._io.paths import natural_key
from turboloader._sources.arrays import fallback, objects, sparse
from turboloader._sources.arrays.array_group import ArrayGroup, snapshots_of
from turboloader._sources.arrays.base import GridSource
from turboloader._sources.arrays.columns import column_of
from turboloader._sources.arrays.stored import InFallback, StoredArray, Unfit, Unreadable
from turboloader._sources.arrays.windowing import Windowing
from turboloader._sources.base import MAX_SAMPLE_BYTES, SampleLocation
from turboloader._util.errors import (
    DataError,
    bad_file,
    file_changed,
    listed,
    no_such_field,
    printable,
    warn,
)


class Node(abc.ABC):
    """A group or an array in a file."""

    is_group: bool
    identity: Hashable

    @property
    @abc.abstractmethod
    def name(self) -> str:
        """Returns the field name that an array gets when it is opened by itself."""

    @abc.abstractmethod
    def children(self) -> list[str]: ...

    @abc.abstractmethod
    def child(self, name: str) -> "Node | None":
        """Returns a child, or None if it is absent. Raises Unfit if it cannot be opened."""

    @abc.abstractmethod
    def describe(self) -> StoredArray:
        """Describes an array, or raises Unfit if it cannot give samples."""

    @abc.abstractmethod
    def group_attributes(self) -> Mapping[str, Any]: ...

    @property
    def is_sparse(self) -> bool:
        """Whether it is a group that holds one sparse matrix."""
        return self.is_group and sparse.encoding_of(self.group_attributes()) is not None

    def as_array(self) -> StoredArray | None:
        """Describes an array or a sparse matrix, and returns None for any other group."""
        if self.is_sparse:
            return sparse.describe(self.group_attributes(), lambda name: _find(self, [name]))
        return None if self.is_group else self.describe()

    def check_group(self) -> None:  # noqa: B027
        """Raises Unreadable if the node only looks like a group."""


def _steps(path: str) -> list[str]:
    return [step for step in path.split("/") if step not in ("", ".")]


def _match_groups(node: Node, steps: list[str], path: str) -> Iterator[tuple[str, Node]]:
    if not steps:
        yield path, node
        return
    names = node.children() if glob.has_magic(steps[0]) else steps[:1]
    matches = [steps[0]] if steps[0] in names else fnmatch.filter(names, steps[0])
    for name in sorted(matches, key=natural_key):
        if (child := node.child(name)) is not None and child.is_group:
            yield from _match_groups(child, steps[1:], f"{path}/{name}")


def _check_fit(array: StoredArray, sample: str) -> StoredArray:
    if array.shape == () and sample == "row":
        raise Unfit("is a scalar, which has no rows")
    if "ref" in (array.value_type.metadata or {}):
        raise Unfit("holds references")
    return array


def _find(node: Node, steps: list[str]) -> StoredArray | None:
    while steps and node.is_group:
        if (child := node.child(steps[0])) is None:
            return None
        node, steps = child, steps[1:]
    array = node.as_array()
    for step in steps:
        array = None if array is None else array.member_named(step)
    return array


def _descending_dimensions(node: Node, arrays: dict[str, StoredArray]) -> dict[str, bool]:
    """Returns whether each dimension's coordinates descend. They are in the array of its name."""
    paths = {(*_steps(name)[:-1], x) for name in arrays for x in arrays[name].dimensions if x}
    options, found = _core.ReadOptions(MAX_SAMPLE_BYTES, cache_bytes=0, read_ahead=0), {}
    for path in sorted(paths) if node.is_group else []:
        with contextlib.suppress(Unfit, _core.BadSample):  # Then the direction stays unknown.
            array = _find(node, list(path)) or _find(node, [path[-1]])
            if array is None or isinstance(array.storage, InFallback) or len(array.shape) != 1:
                continue
            if array.result_type.kind in "iuf" and array.shape[0] > 1:
                values = _core.PlainField(column_of(Windowing.rows(array.shape), [array]).values)
                first, second = (values.load(row, options) for row in range(2))
                found[path[-1]] = bool(second < first)
    return found


def _leaves(name: str, array: StoredArray) -> Iterator[tuple[str, StoredArray]]:
    if not (members := array.members()):
        yield name, array
    for member, part in members.items():
        yield from _leaves(f"{name}/{member}", part)


def _list_arrays(
    location: SampleLocation, root: Node, sample: str
) -> tuple[dict[str, StoredArray], dict[str, Unfit]]:
    """Returns the arrays that can give samples, and the reason why each of the others cannot."""
    arrays: dict[str, StoredArray] = {}
    unfit: dict[str, Unfit] = {}
    seen: set[Hashable] = set()
    described: dict[Hashable, StoredArray | None] = {}
    visits = itertools.count(1)

    @contextlib.contextmanager
    def recording(name: str) -> Iterator[None]:
        try:
            yield
        except Unfit as why:
            unfit[name] = why.with_traceback(None)

    def visit(node: Node, path: str, above: set[Hashable]) -> None:
        # Links may give a node many paths: with two at each level, more than can ever be listed.
        seen.add(node.identity)
        if next(visits) > 1000 + 20 * len(seen):
            raise bad_file(
                location.path, "its links give it too many paths; name arrays with fields="
            )
        if node.identity not in described:
            described[node.identity] = node.as_array() if path else None
        if (array := described[node.identity]) is not None:
            for name, leaf in _leaves(path, array):
                with recording(name):
                    arrays[name] = _check_fit(leaf, sample)
        elif node.identity not in above:
            node.check_group()
            for name in sorted(node.children(), key=natural_key):
                with recording(below := f"{path}/{name}".lstrip("/")):
                    if (child := node.child(name)) is not None:
                        visit(child, below, above | {node.identity})

    with recording(root.name):
        visit(root, "" if root.is_group else root.name, set())
    return arrays, unfit


def _file_versions(array_groups: Sequence[ArrayGroup]) -> list[object]:
    """Returns the current version of each file whose change could move or retype the arrays."""
    paths = [
        x for group in array_groups for array in group.arrays.values() if (x := array.metadata_file)
    ]
    paths += [
        each.path for each in snapshots_of(array_groups) if not filesystem.is_remote(each.path)
    ]
    filesystem.stat_at_once(paths, afresh=True)
    return [filesystem.isfile(path) and filesystem.version_of(path) for path in paths]


class HierarchySource(GridSource):
    """A source of arrays that are named by their paths in a tree of groups."""

    def __init__(
        self,
        roots: Sequence[Any],
        groups: str | Sequence[str] | None,
        sample: str,
        fields: FieldsArgument | None,
    ) -> None:
        self._roots = roots
        self._group_patterns = [groups] if isinstance(groups, str) else groups
        super().__init__(fields, sample)

    @staticmethod
    @abc.abstractmethod
    def _open_root(root: Any) -> contextlib.AbstractContextManager[tuple[str, Node]]:
        """Opens a file or a store, and gives its path and its root node."""

    def _top_nodes(self) -> Generator[tuple[SampleLocation, Node], None, None]:
        """Yields each file or matching group. A node is valid until the next one is taken."""
        for root in self._roots:
            with self._open_root(root) as (path, node):
                if self._group_patterns is None:
                    yield SampleLocation(path), node
                for pattern in self._group_patterns or []:
                    try:
                        found = (
                            list(_match_groups(node, _steps(pattern), "")) if node.is_group else []
                        )
                    except Unfit as why:
                        raise bad_file(path, f"a group that matches {pattern!r} {why}") from None
                    if not found:
                        top = listed(node.children()) if node.is_group else "one array"
                        raise ValueError(f"no group matches {pattern!r} in {path}, which has {top}")
                    yield from ((SampleLocation(path, name), each) for name, each in found)

    def _read_array_groups(self, names: list[str] | None) -> list[ArrayGroup]:
        array_groups: list[ArrayGroup] = []
        with contextlib.closing(self._top_nodes()) as nodes:
            for location, node in nodes:
                if names is None:
                    arrays = self._all_arrays(location, node)
                    names = list(arrays)
                else:
                    arrays = {
                        name: self._array(location, node, name, not array_groups) for name in names
                    }
                has_several = len(self._roots) > 1 or self._group_patterns is not None
                array_groups.append(
                    ArrayGroup(
                        location,
                        arrays,
                        _descending_dimensions(node, arrays) if has_several else {},
                    )
                )
        if not array_groups:
            raise ValueError("groups is empty; name at least one, or pass None")
        fallback.close_files()
        self._file_versions = _file_versions(array_groups)
        return array_groups

    def _check_unchanged(self) -> None:
        """Describes the arrays again if one of their files has a new version, and compares."""
        objects.forget_rows()
        if _file_versions(self._array_groups) == self._file_versions:
            return
        filesystem.check_snapshots(snapshots_of(self._array_groups))
        try:
            array_groups = self._twin()._read_array_groups(list(self._array_groups[0].arrays))
        except (OSError, ValueError):
            array_groups = []
        for before, now in itertools.zip_longest(
            self._array_groups, array_groups[: len(self._array_groups)]
        ):
            for name, array in before.arrays.items():
                if now is None or now.arrays[name].layout() != array.layout():
                    raise file_changed(
                        before.location.path, f"{name!r} is stored differently", name
                    )
        self._file_versions = _file_versions(self._array_groups)

    def _all_arrays(self, location: SampleLocation, node: Node) -> dict[str, StoredArray]:
        arrays, unfit = _list_arrays(location, node, self._sample)
        reasons = listed([f"{name} {why}" for name, why in unfit.items()], 5)
        if not arrays:
            message = f"{location} has no array that can give samples. {reasons}"
            raise DataError(printable(message).strip(), location.path)
        for name, why in unfit.items():
            if isinstance(why, Unreadable):
                advice = f"To do without it, name others with fields=: {listed(arrays)}"
                raise bad_file(
                    location.path, f"{name!r} cannot give samples: it {why}. {advice}", name
                )
        if unfit:
            warn(f"some arrays in {location} cannot give samples and are left out: {reasons}")
        return arrays

    def _array(
        self, location: SampleLocation, node: Node, name: str, is_first: bool
    ) -> StoredArray:
        steps = _steps(name)
        # Arrays that are opened by themselves all go by the name of the first one.
        if not node.is_group and (not is_first or steps[:1] == [node.name]):
            steps = steps[1:]
        try:
            if (array := _find(node, steps)) is not None:
                return _check_fit(array, self._sample)
        except Unfit as why:
            raise bad_file(location.path, f"{name!r} cannot give samples: it {why}", name) from None
        raise no_such_field(name, _list_arrays(location, node, self._sample)[0], f" in {location}")
