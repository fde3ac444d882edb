"""The places in which samples can lie as files: a folder, or an archive that stands for one."""

import collections
import contextlib
import io
import itertools
import os
import tarfile
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields import pillow
from turboloader._io import filesystem
from turboloader._io.paths import is_hidden_file, is_hidden_folder
from turboloader._sources import archives, formats
from turboloader._sources.archives import Archive
from turboloader._util.urls import plain

_FIRST_MEMBERS = 32


class Folder:
    """A local or remote folder. Its methods take paths below it."""

    def __init__(self, path: str) -> None:
        self.path = path

    def prepare(self) -> None:
        filesystem.list_at_once(self.path)

    def entries(self, folder: str) -> Iterator[tuple[str, bool]]:
        """Yields each name in a folder, and whether it is that of another folder."""
        for entry in filesystem.scandir(os.path.join(self.path, folder)):
            yield entry.name, _is_folder(entry)

    def holds_image(self, path: str) -> bool:
        return pillow.is_image(os.path.join(self.path, path))

    def identity(self, folder: str) -> object:
        if filesystem.is_remote(self.path):
            return folder
        status = os.stat(os.path.join(self.path, folder))
        return status.st_dev, status.st_ino

    def members(self, names: bytes) -> "Members | None":
        """Says where the files with these NUL-ended paths are, if they are in an archive."""
        return None


class Members(NamedTuple):
    """Some files in an archive."""

    archive: Archive
    numbers: NDArray[np.int64]

    def reader(self) -> _core.ColumnReader:
        return self.archive.reader(self.numbers)


class ArchivedFolder(Folder):
    """A folder in a zip or tar file."""

    def __init__(self, file: str, inner: str) -> None:
        self.archive = Archive.open(file)
        self._numbers = self.archive.numbers()
        self._entries: dict[str, dict[str, bool]] = collections.defaultdict(dict)
        for path in itertools.chain(self._numbers, self.archive.folders()):
            folder, _, name = path.rpartition("/")
            is_new = folder not in self._entries
            self._entries[folder].update({name: False} if name else {})
            while folder and is_new:
                folder, _, name = folder.rpartition("/")
                self._entries[folder][name] = True
        self._file, self._inner = file, inner
        if inner and inner not in self._entries:
            wrappers = [x for x in self.subfolders("") if f"{x}/{inner}" in self._entries]
            if len(wrappers) != 1:
                raise filesystem.not_found(os.path.join(file, inner))
            self._inner = f"{wrappers[0]}/{inner}"
        super().__init__(os.path.join(file, self._inner).rstrip("/"))

    def prepare(self) -> None:
        pass

    def enter(self, folder: str) -> None:
        """Makes this stand for one of its subfolders."""
        self._inner = self._inside(folder)
        self.path = os.path.join(self._file, self._inner)

    def subfolders(self, path: str) -> list[str]:
        """Lists the visible folders in one, whose path counts from the top of the archive."""
        found = self._entries.get(path, {}).items()
        return [name for name, is_folder in found if is_folder and not is_hidden_folder(name)]

    def entries(self, folder: str) -> Iterator[tuple[str, bool]]:
        return iter(self._entries.get(self._inside(folder), {}).items())

    def holds_image(self, path: str) -> bool:
        with contextlib.suppress(_core.BadSample):
            return pillow.is_image(io.BytesIO(self.archive.read(self._numbers[self._inside(path)])))
        return False

    def identity(self, folder: str) -> object:
        return folder

    def number_of(self, path: str) -> int:
        """Returns a member's row in the archive, or -1 if there is no such file."""
        return self._numbers.get(self._inside(path), -1)

    def members(self, names: bytes) -> Members:
        paths = os.fsdecode(names).split("\0")[:-1]
        return Members(self.archive, np.fromiter(map(self.number_of, paths), np.int64))

    def _inside(self, path: str) -> str:
        return f"{self._inner}/{path}".strip("/")


def open_folder(path: str) -> Folder:
    if (archived := archives.split(path)) is not None:
        return ArchivedFolder(*archived)
    if filesystem.isfile(path):
        raise ValueError(
            f"expected a folder, a zip file or a tar file that is not compressed, but "
            f"{plain(path)!r} is a file of another kind; use ImageFiles for image files"
        )
    return Folder(path)


def holds_class_folders(tar: str) -> bool:
    """Tells a tar file of images in class folders from a WebDataset, whose samples have parts."""

    def is_visible(path: str) -> bool:
        *folders, name = path.split("/")
        return not (is_hidden_file(name) or any(is_hidden_folder(x) for x in folders if x != "."))

    first = []  # Only a tar that begins like one is listed to its end.
    with (
        filesystem.open(tar) as file,
        contextlib.suppress(tarfile.TarError),
        archives.open_tar(file) as archive,
    ):
        names = (entry.name for entry in archive if entry.isfile())
        first = list(itertools.islice(filter(is_visible, names), _FIRST_MEMBERS))
    images = [x for x in first if formats.is_named_as_image(x) and "/" in x.lstrip("./")]
    keys = {(os.path.dirname(x), os.path.basename(x).partition(".")[0]) for x in first}
    has_parts = len(keys) < len(first) and len({os.path.splitext(x)[1] for x in first}) > 1
    if has_parts or 2 * len(images) <= len(first):
        return False
    paths = filter(formats.is_named_as_image, filter(is_visible, Archive.open(tar).numbers()))
    return len(set(map(os.path.dirname, paths))) > 1


def _is_folder(entry: Any) -> bool:
    try:
        return bool(entry.is_dir())
    except OSError:  # It is a link that leads in a circle.
        return False
