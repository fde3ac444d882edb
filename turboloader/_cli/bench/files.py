"""Reads files as a dataset that is written by hand would, also those in an archive."""

import functools
import io
import os
import tarfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

from turboloader._sources import archives


@dataclass
class FileDataset:
    """Loads a sample as torchvision's ImageFolder does, from a list that may have no classes."""

    files: list[tuple[str, int]]
    decode: Callable[[str], Any]
    transform: Callable[[Any], Any]

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, label = self.files[index]
        return self.transform(self.decode(path)), label


@functools.cache
def _opener(archive: str, process: int) -> Callable[[str], Any]:
    """Each worker opens an archive for itself, since a handle does not survive a fork."""
    if zipfile.is_zipfile(archive):
        return zipfile.ZipFile(archive).open
    tar = tarfile.open(archive)  # noqa: SIM115
    members = {os.path.normpath(member.name): member for member in tar}
    return lambda name: tar.extractfile(members[name])


def open_file(path: str) -> IO[bytes]:
    try:
        return open(path, "rb")
    except NotADirectoryError:
        archive, name = archives.split(path) or (path, "")
        with _opener(archive, os.getpid())(name) as member:
            return io.BytesIO(member.read())


def read_file(path: str) -> bytes:
    with open_file(path) as file:
        return file.read()
