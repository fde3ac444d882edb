"""Offers the file operations that opening a dataset needs, for local and remote paths alike."""

import builtins
import contextlib
import errno
import fnmatch
import functools
import glob as local_glob
import os
import pathlib
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, cast

from turboloader import _core
from turboloader._util.errors import DataError, bad_file, file_changed
from turboloader._util.urls import plain, store_name

if TYPE_CHECKING:
    from turboloader._io.remote.replies import Reply
    from turboloader._io.remote.store import Store

ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")
_DEEPEST_LISTING = 32


class _RemoteEntry(NamedTuple):
    """An entry of a remote folder, with those members of os.DirEntry that we use."""

    name: str
    path: str
    is_folder: bool

    def is_dir(self) -> bool:
        return self.is_folder


def is_remote(path: str) -> bool:
    return store_name(path) is not None


def _store(path: str) -> "Store":
    from turboloader._io.remote.store import store_of

    return store_of(path)


def _stat(path: str) -> "Reply | None":
    return _store(path).stat([path])[0]


def not_found(path: str, why: str = os.strerror(errno.ENOENT)) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, why, plain(path))


def stat_at_once(paths: Sequence[str], afresh: bool = False) -> None:
    """Requests the status of all the remote paths concurrently, so that later calls find it cached.

    With `afresh`, what is cached is requested again. Without it, a refusal is ignored, since a
    server may refuse a folder that it does not list.
    """
    remote = [path for path in paths if is_remote(path)]
    for store in set(map(_store, remote)):
        with contextlib.nullcontext() if afresh else contextlib.suppress(PermissionError):
            store.stat((path for path in remote if _store(path) is store), afresh)


def isfile(path: str) -> bool:
    if not is_remote(path):
        return os.path.isfile(path)
    return (found := _stat(path)) is not None and not (found.is_page and isdir(path))


def isdir(path: str) -> bool:
    if not is_remote(path):
        return os.path.isdir(path)
    if (is_folder := _store(path).listed_as_folder(path)) is not None:
        return is_folder
    try:
        if (found := _stat(path)) is not None and not found.is_page:
            return False
        return is_zarr_folder(path) or bool(listdir(path))
    except PermissionError:  # A web server refuses a folder that it does not list.
        if is_zarr_folder(path):
            return True
        raise


def exists(path: str) -> bool:
    return isdir(path) or _stat(path) is not None if is_remote(path) else os.path.exists(path)


def is_zarr_folder(path: str) -> bool:
    names = [os.path.join(path, name) for name in ZARR_METADATA]
    if not is_remote(path):
        return any(map(os.path.exists, names))
    return any(found and not found.is_page for found in _store(path).probe(names))


def realpath(path: str) -> str:
    return path.rstrip("/") if is_remote(path) else os.path.realpath(path)


def absolute(path: str) -> str:
    return path.rstrip("/") if is_remote(path) else str(pathlib.Path(path).absolute())


def version_of(path: str) -> tuple[int, int]:
    """Returns a file's size, and a tag that changes when it is written.

    For a remote object, this is the version that was last seen.
    """
    if not is_remote(path):
        return _core.file_version(os.fsencode(path))
    if (found := _stat(path)) is None:
        raise not_found(path)
    return found.version


@functools.lru_cache(maxsize=4096)
def _fingerprint(path: str, version: tuple[int, int]) -> int:
    try:
        return version[1] if is_remote(path) else _core.file_fingerprint(os.fsencode(path))
    except _core.BadSample as cause:
        raise bad_file(path, cause) from None


class Snapshot(NamedTuple):
    """Identifies a file's content, to tell a touch from a change. See csrc/io/file.h."""

    path: str
    version: tuple[int, int]
    fingerprint: int

    @classmethod
    def of(cls, path: str) -> "Snapshot":
        """Takes a snapshot of the file as it is now."""
        version = version_of(path)
        return cls(path, version, _fingerprint(path, version))

    def for_core(self) -> _core.FileRef:
        return _core.FileRef(os.fsencode(self.path), self.version, self.fingerprint)

    def check(self) -> None:
        """Raises FileChangedError if the file is gone, or holds something else."""
        try:
            now = self if version_of(self.path) == self.version else Snapshot.of(self.path)
        except (FileNotFoundError, DataError) as error:
            raise file_changed(self.path, "it cannot be read any more") from error
        if now.fingerprint != self.fingerprint:
            raise file_changed(self.path, "its content differs")


def check_snapshots(snapshots: Iterable[Snapshot]) -> None:
    """Raises FileChangedError if one of the local files has changed.

    Remote files are left out, since each request for one checks its version.
    """
    for snapshot in dict.fromkeys(snapshots):
        if not is_remote(snapshot.path):
            snapshot.check()


def getsize(path: str) -> int:
    return version_of(path)[0]


def open(path: str) -> BinaryIO:
    if not is_remote(path):
        return builtins.open(path, "rb")
    from turboloader._io.remote.reader import RemoteFile

    return cast(BinaryIO, RemoteFile(path, version_of(path)))


def read_metadata(path: str, most: int) -> bytes | None:
    """Reads a small file, or returns None if it is absent. A local file is read to `most` bytes."""
    if is_remote(path):
        found = _store(path).read_metadata(path)
        return None if found is None else found.data
    try:
        with open(path) as file:
            return file.read(min(os.fstat(file.fileno()).st_size, most))
    except (FileNotFoundError, NotADirectoryError):
        return None


def expect_gzip_in(remote_folder: str) -> None:
    _store(remote_folder).expect_gzip_in(remote_folder)


def scandir(path: str) -> Iterator["os.DirEntry[str] | _RemoteEntry"]:
    if is_remote(path):
        path = path.rstrip("/")
        for name, is_folder in _store(path).entries([path])[0].items():
            yield _RemoteEntry(name, f"{path}/{name}", is_folder)
    else:
        with os.scandir(path) as entries:
            yield from entries


def listdir(path: str) -> list[str]:
    return [entry.name for entry in scandir(path)]


def list_at_once(root: str) -> None:
    """Lists a remote folder and all below it concurrently, so that later calls find them cached."""
    level = [root.rstrip("/")] if is_remote(root) else []
    for _ in range(_DEEPEST_LISTING if level else 0):
        listings = zip(level, _store(root).entries(level), strict=True)
        level = [f"{top}/{name}" for top, names in listings for name in names if names[name]]


def glob(pattern: str) -> list[str]:
    if not is_remote(pattern):
        return local_glob.glob(pattern, recursive=True)
    scheme, _, rest = pattern.partition("://")
    top, *steps = rest.split("/")
    found = [f"{scheme}://{top}"]
    for number, step in enumerate(steps, 1 - len(steps)):
        if number < 0 and not local_glob.has_magic(step):
            found = [f"{folder}/{step}" for folder in found]
            continue
        _store(pattern).entries(found)
        found = [path for folder in found for path in _matches(folder, step, is_last=number == 0)]
    return found


def _matches(folder: str, step: str, is_last: bool) -> Iterator[str]:
    if step == "**" and not is_last:
        yield folder
    for entry in scandir(folder):
        is_hidden = entry.name.startswith(".") and not step.startswith(".")
        if is_hidden or not fnmatch.fnmatchcase(entry.name, step):
            continue
        if is_last or (entry.is_dir() and step != "**"):
            yield entry.path
        if step == "**" and entry.is_dir():
            yield from _matches(entry.path, step, is_last)
