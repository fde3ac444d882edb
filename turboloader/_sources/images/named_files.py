"""Finds the files that a column of paths names."""

import itertools
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from turboloader import _core
from turboloader._fields.column import Column
from turboloader._io import filesystem
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources import archives
from turboloader._sources.images.folders import ArchivedFolder
from turboloader._sources.images.source import file_list
from turboloader._util.urls import is_url, plain

_SUFFIXES = (".jpg", ".png", ".jpeg", ".JPEG", ".JPG", ".tif", ".webp")
_TRIED_NAMES = 8


class NamedFiles(NamedTuple):
    column: Column
    paths: _core.FileList  # A row that names no file has an empty path.
    were_found: bool  # Some of the first few exist.


class _Root:
    """A folder that relative paths count from."""

    def __init__(self, path: str) -> None:
        self.path = path

    def has(self, name: str) -> bool:
        return filesystem.isfile(os.path.join(self.path, name))


class _ArchivedRoot(_Root):
    def __init__(self, folder: ArchivedFolder) -> None:
        super().__init__(folder.path)
        self.folder = folder

    def has(self, name: str) -> bool:
        return self.folder.number_of(os.path.normpath(name)) >= 0


def _roots(root: str | None, beside: str | None) -> Iterator[_Root]:
    """Yields the readings of `root`. An archive may have put one folder around its files."""
    if root is None:
        if beside is not None:
            yield _Root(beside)
        if beside is None or not (filesystem.is_remote(beside) or os.path.samefile(beside, ".")):
            yield _Root(os.getcwd())
    elif (archived := archives.split(root)) is None:
        yield _Root(root)
    else:
        yield (whole := _ArchivedRoot(ArchivedFolder(*archived)))
        if not archived[1] and len(inner := whole.folder.subfolders("")) == 1:
            yield _ArchivedRoot(ArchivedFolder(archived[0], inner[0]))


def _choose(roots: Sequence[_Root], names: Sequence[str]) -> tuple[_Root, str] | None:
    """Returns the root that has some of these files, and the suffix that their names lack."""
    for suffix in ("", *_SUFFIXES):
        having = [root for root in roots if any(root.has(name + suffix) for name in names)]
        if len(having) > 1 and not os.path.isabs(names[0]):
            raise ValueError(
                f"both {plain(having[0].path)} and {plain(having[1].path)} hold files such as "
                f"{names[0]!r}; say which is meant with Table(data, root=...)"
            )
        if having:
            return having[0], suffix
    return None


def named_files(
    cells: Sequence[str | None], root: str | None, beside: str | None, remote_paths: RemotePaths
) -> NamedFiles:
    """Takes each cell for a URL, or for a path below `root`.

    Without a root, paths count from the folder `beside` or from the working folder, whichever has
    the files.
    """
    names = ["" if x is None or "\0" in x else x.strip().replace("\\", "/") for x in cells]
    some = list(itertools.islice((x for x in names if x and not is_url(x)), _TRIED_NAMES))
    roots = list(_roots(root, beside))
    chosen = _choose(roots, some) if some else None
    top, suffix = chosen or (roots[0], "")

    def path_of(name: str) -> str:
        if is_url(name):
            return remote_paths.path(name)
        return name and os.path.join(top.path, name.removeprefix("./") + suffix)

    paths = file_list(list(map(path_of, names)))
    causes = ["it names no file", "the archive has no such file"]
    cause_of = np.array([-1 if name else 0 for name in names], np.int64)
    reader: _core.ColumnReader = paths
    if isinstance(top, _ArchivedRoot) and len(top.folder.archive.rows):
        numbers = np.array([top.folder.number_of(os.path.normpath(x + suffix)) for x in names])
        cause_of[(numbers < 0) & (cause_of < 0)] = 1
        reader = top.folder.archive.reader(numbers.astype(np.int64))
    bad = np.flatnonzero(cause_of >= 0)
    column = Column(reader, "bytes").with_bad_samples(bad, causes, cause_of[bad])
    return NamedFiles(column, paths, chosen is not None or not some)
