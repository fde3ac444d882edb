"""Tells which format a file is in, finds the shards in a folder, and explains a refusal."""

import errno
import itertools
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from turboloader import _core
from turboloader._io import filesystem
from turboloader._io.paths import is_hidden_file, is_hidden_folder, locations
from turboloader._sources import formats, splits
from turboloader._sources.formats import FORMATS, READABLE, TABLES, Format
from turboloader._util.errors import bad_file
from turboloader._util.urls import plain

_IMAGES, _ZARR = formats.named("images"), formats.named("Zarr")
_FILES_TRIED_IN_A_FOLDER = 8


def _front(path: str) -> bytes:
    with filesystem.open(path) as file:
        return file.read(512)


def by_suffix(path: str, among: Sequence[Format] = READABLE) -> Format | None:
    return next((each for each in among if each.matches_suffix(path)), None)


def _by_signature(path: str, among: Sequence[Format]) -> Format | None:
    front = _front(path)
    return next((each for each in among if each.matches_content(path, front)), None)


def by_content(path: str) -> Format | None:
    """Returns the format of a file or a Zarr store, if it is one that we read."""
    if filesystem.isdir(path):
        return _ZARR if filesystem.is_zarr_folder(path) else None
    if not filesystem.isfile(path):
        return None
    if filesystem.is_remote(path) or os.access(path, os.R_OK):
        return _by_signature(path, READABLE)
    return _IMAGES if formats.is_named_as_image(path) else None


def is_plain_folder(path: str) -> bool:
    """Returns whether a path is a folder that is not itself a Zarr store."""
    return filesystem.isdir(path) and not filesystem.is_zarr_folder(path)


def _name_patterns(path: str) -> list[str]:
    """Returns what sibling shards share: the suffix, and the name with its numbers set to 0."""
    name = re.sub(r"[0-9]+", "0", os.path.basename(path))
    return [pattern for pattern in (os.path.splitext(path)[1], name) if pattern]


def shards_in(root: str) -> dict[Format, list[str]]:
    """Groups the files in a folder by format, and leaves out images and what describes shards."""
    shards = _files_by_format(root)
    shards = {x: paths for x, paths in shards.items() if x not in formats.MEDIA} or shards
    return {x: paths for x, paths in shards.items() if not x.is_often_a_sidecar} or shards


def tables_in(root: str) -> dict[Format, list[str]]:
    """Groups the tables in a folder by format. Text counts only where there are no others."""
    if shards := {x: paths for x, paths in _files_by_format(root).items() if x in TABLES}:
        return shards
    for path in (os.path.join(root, name) for name in _names_in(root)):
        if found := by_suffix(path, TABLES):
            shards.setdefault(found, []).append(path)
    return shards


def table_format(path: str) -> Format:
    """Returns the format of a file that is said to be a table. Any other text is taken for CSV."""
    found = _by_signature(path, TABLES) or by_suffix(path, TABLES)
    if found is None and (other := by_content(path) or by_suffix(path, FORMATS)):
        if other.name != "JSON":
            advice = "use turboloader.open" if other in READABLE else other.advice
            raise bad_file(path, f"expected a table, but its format is {other.name}; {advice}")
        return formats.named("JSON Lines")
    return found or formats.named("CSV")


def _names_in(root: str) -> list[str]:
    """Beside the files that Hugging Face has saved, it may keep the results of `map`."""
    names = [name for name in sorted(filesystem.listdir(root)) if not is_hidden_file(name)]
    has_caches = "dataset_info.json" in names
    return [name for name in names if not (has_caches and name.startswith(("cache-", "tmp")))]


def _files_by_format(root: str) -> dict[Format, list[str]]:
    """Groups the files in a folder by format, and leaves out the images.

    A file in no known format joins the files that are named like it, since it may be a damaged
    shard. Among remote files that are named alike only the first is read, since requests are slow.
    """
    by_path: dict[str, Format | None] = {}
    by_name: dict[str, Format | None] = {}
    for path in (os.path.join(root, name) for name in _names_in(root)):
        name = _name_patterns(path)[-1]
        alike = by_name.get(name) if filesystem.is_remote(path) else None
        by_path[path] = by_name[name] = alike or by_content(path)
    by_pattern = {
        x: found for path, found in by_path.items() if found for x in _name_patterns(path)
    }
    shards: dict[Format, list[str]] = {}
    for path, found in by_path.items():
        found = found or next(filter(None, map(by_pattern.get, _name_patterns(path))), None)
        if found is not None and found is not _IMAGES:
            shards.setdefault(found, []).append(path)
    if _are_fields_of_one_store(shards.get(_ZARR, [])):
        shards[_ZARR] = [root]
    return shards


def _are_fields_of_one_store(paths: list[str]) -> bool:
    """Some writers put arrays such as x/ and y/ into a folder without a group's metadata."""

    def is_bare_array(path: str) -> bool:
        if by_suffix(path) or not filesystem.isdir(path):
            return False
        metadata = filesystem.read_metadata(os.path.join(path, "zarr.json"), 2**26)
        if metadata is None:
            return filesystem.isfile(os.path.join(path, ".zarray"))
        return bool(json.loads(metadata).get("node_type") == "array")

    return len({_name_patterns(path)[-1] for path in paths}) > 1 and all(map(is_bare_array, paths))


def locate(paths: Any, name: str, is_object: Callable[[object], bool] = lambda _: False) -> Any:
    """Returns a `FilePath` for each file of a source whose format has this name.

    A folder stands for the shards of that format in it. A library's open objects, as told by
    `is_object`, stay as they are.
    """
    wanted, files = formats.named(name), locations(paths, is_object)
    if len(files) > 1 or is_object(files[0]) or not is_plain_folder(files[0].real):
        return files
    root = files[0].absolute
    shards = _files_by_format(root).get(wanted)
    if shards is None and wanted is not _ZARR:  # A Zarr store's groups need no metadata.
        raise FileNotFoundError(errno.ENOENT, f"Expected {name} files, found none in", plain(root))
    splits.refuse_split_shards(root, shards or [])
    return locations(shards) if shards else files


def _describe_unreadable(path: str) -> str | None:
    """Says what a file is and what to do with it, if it is in a format that we do not read."""
    unreadable = [each for each in FORMATS if each not in READABLE]
    if found := _by_signature(path, unreadable) or by_suffix(path, unreadable):
        return f"in the {found.name} format, which we do not read; {found.advice}"
    # Several formats are zip files inside, so this comes after their suffixes.
    is_zip = _front(path).startswith(b"PK\3\4")
    return "a zip file; open one at a time, by its own path" if is_zip else None


def refusal(path: str) -> Exception:
    """Returns the error for a path that `open` cannot open."""
    if not filesystem.exists(path):
        return filesystem.not_found(path)
    found = "one of several folders"
    if not filesystem.isdir(path):
        found = "in no known format; for bare numbers, use Arrays(x=Raw(path, dtype))"
    if filesystem.isfile(path):
        found = _describe_unreadable(path) or found
        try:
            _core.record_format(os.fsencode(path))
        except _core.BadSample as cause:
            return bad_file(path, cause)
    names = ", ".join(each.name for each in READABLE)
    expected = f"one folder, or files in a format that we read ({names})"
    return bad_file(path, f"expected {expected}, but this is {found}")


def _some_files(folder: str, depth: int) -> Iterator[str]:
    entries = sorted(filesystem.scandir(folder), key=lambda entry: entry.name)
    files = (x.path for x in entries if not (x.is_dir() or is_hidden_file(x.name)))
    yield from itertools.islice(filter(filesystem.isfile, files), _FILES_TRIED_IN_A_FOLDER)
    inner = [x.path for x in entries if x.is_dir() and not is_hidden_folder(x.name)]
    if inner and depth:
        yield from _some_files(inner[0], depth - 1)


def hint_for_folder(root: str) -> str:
    """Names the format of the largest of a few files in a folder, if that is known."""
    for path in sorted(_some_files(root, depth=2), key=filesystem.getsize, reverse=True)[:1]:
        if found := _describe_unreadable(path):
            return f" ({os.path.basename(path)} is {found})"
    return ""
