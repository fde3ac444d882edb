"""Expands the paths, globs and brace ranges that the user gives into a list of files."""

import errno
import glob
import os
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

from turboloader._io import filesystem
from turboloader._util.urls import plain, refuse_unreadable_url

Path: TypeAlias = str | bytes | os.PathLike[Any]
Paths: TypeAlias = Path | Iterable[Path]

_BRACES = re.compile(r"\{(?:(\d+)\.\.(\d+)|([^{}]*,[^{}]*))\}")


def is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def is_hidden_folder(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def is_hidden_file(name: str) -> bool:
    """Returns whether a desktop left this file. macOS gives its "._" files the photos' suffixes."""
    return name.startswith("._") or name.lower() in (".ds_store", "thumbs.db", "desktop.ini")


def natural_key(name: str) -> list[Any]:
    """Returns a key that sorts demo_2 before demo_10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"([0-9]+)", name))]


def base_for(paths: Iterable[str]) -> bytes:
    """Returns the working folder if any path is relative, and otherwise an empty path.

    The working folder is looked up only if it is needed, since it may have been deleted.
    """
    return (
        b""
        if all(path.startswith("/") or filesystem.is_remote(path) for path in paths)
        else os.getcwdb()
    )


def expand_braces(pattern: str) -> list[str]:
    """Expands ranges such as {000..015} and choices such as {train,val}, as a shell does."""
    match = _BRACES.search(pattern)
    if match is None:
        return [pattern]
    first, last, choices = match.groups()
    if choices is not None:
        parts = choices.split(",")
    else:
        step = 1 if int(first) <= int(last) else -1
        width = max(len(end) if end.startswith("0") else 0 for end in (first, last))
        parts = [str(n).zfill(width) for n in range(int(first), int(last) + step, step)]
    head, tails = pattern[: match.start()], expand_braces(pattern[match.end() :])
    return [head + part + tail for part in parts for tail in tails]


def matches_of(pattern: str) -> list[str]:
    """Returns the files and Zarr stores that match a glob, or if there are none, the folders.

    Hidden files are left out, and so are hidden folders that the pattern does not name.
    """
    named = {*pattern.split(os.sep), ""}

    def wanted(path: str) -> bool:
        *folders, name = path.split(os.sep)
        return not is_hidden_file(name) and not any(map(is_hidden_folder, set(folders) - named))

    matches = sorted(filter(wanted, filesystem.glob(pattern)))
    return [
        x for x in matches if not filesystem.isdir(x) or filesystem.is_zarr_folder(x)
    ] or matches


def _expand_pattern(pattern: str) -> list[str]:
    # The name of an existing file is no pattern, whatever brackets it holds.
    if filesystem.is_remote(pattern) or os.path.lexists(pattern):
        return [pattern]
    found = []
    for each in expand_braces(pattern):
        if os.path.lexists(each):
            found.append(each)
        elif glob.has_magic(each):
            found += matches_of(each)
        else:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), each)
    if not found:
        raise FileNotFoundError(errno.ENOENT, "No file matches", pattern)
    return found


def expand(paths: Any) -> list[str]:
    """Returns a list of paths. One string may be a pattern, but the items of a list are literal."""
    if is_path(paths):
        return _expand_pattern(os.path.expanduser(os.fsdecode(paths)))
    if isinstance(paths, set | frozenset):
        raise TypeError("a set of paths has no order that lasts from run to run; sort it")
    if getattr(paths, "ndim", 1) != 1:
        raise TypeError(f"expected one column of paths, found a table of shape {paths.shape}")
    found = []
    for path in paths:
        if not is_path(path):
            raise TypeError(f"expected paths, found one of type {type(path).__name__}")
        found.append(os.fsdecode(path))
        refuse_unreadable_url(found[-1])
    if not found:
        raise ValueError("the list of paths is empty")
    return found


class FilePath(NamedTuple):
    """A file's path, in each of the forms that are needed."""

    given: str  # Messages show this form.
    real: str  # Symbolic links are resolved, and the working folder no longer matters.
    absolute: str  # Symbolic links are kept, and the working folder no longer matters.
    inner: str = ""  # This is a path within the file, such as that of an HDF5 group.

    @classmethod
    def of(cls, path: str) -> "FilePath":
        if not filesystem.exists(path):
            raise filesystem.not_found(path)
        return cls(plain(path), filesystem.realpath(path), filesystem.absolute(path))


def locations(paths: Any, is_object: Callable[[object], bool] = lambda _: False) -> list[Any]:
    """Returns a `FilePath` for each path. A library's open objects in a list stay as they are."""
    if isinstance(paths, list | tuple) and any(map(is_object, paths)):
        return [each if is_object(each) else FilePath.of(*expand([each])) for each in paths]
    filesystem.stat_at_once(found := expand(paths))
    return [FilePath.of(path) for path in found]
