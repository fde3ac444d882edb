"""Lists the members of a zip file or a plain tar file, and has the core read them in place."""

import contextlib
import dataclasses
import functools
import io
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._io import filesystem
from turboloader._io.filesystem import Snapshot
from turboloader._io.paths import FilePath
from turboloader._util.errors import bad_file
from turboloader._util.file_indexes import cached_index

_INSIDE = re.compile(r"(.*?\.(?:zip|tar))/(.*)", re.IGNORECASE | re.DOTALL)
_LOCAL_HEADER_BYTES = 30
_LONGEST_FIELDS = 2 * 2**16  # A local header ends with a name and with extra fields.
_LONGEST_TAR_HEADER = 2**20
_IS_ENCRYPTED, _HAS_SUMS_AFTER_DATA, _HAS_UTF8_NAME = 1, 8, 0x800
_COMPLAINTS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    EOFError,
    UnicodeError,
    NotImplementedError,
)


class Member(NamedTuple):
    """One file in an archive. The core's `ZipMember` has the first five of these."""

    offset: int  # In a zip file its local header begins here, and in a tar file its data.
    entry_bytes: int
    stored_bytes: int
    bytes: int
    crc: int = 0
    is_deflated: bool = False
    has_own_crc: bool = False  # Its local header has the CRC, and the next entry follows its data.


_FOLDER = Member(0, 0, 0, 0)  # Its name ends with a slash. Even an empty one may be a class.


def split(path: str) -> tuple[str, str] | None:
    """Returns the archive that a path names or leads into, and the folder within that."""
    inside = _INSIDE.fullmatch(path)
    for file, folder in [*([inside.groups()] if inside else []), (path, "")]:
        if filesystem.isfile(file) and _kind_of(file) is not None:
            return file, folder.strip("/")
    return None


def leads_inside(path: str) -> bool:
    inside = _INSIDE.fullmatch(path)
    return inside is not None and split(inside[1]) is not None


def _kind_of(path: str) -> str | None:
    with filesystem.open(path) as file:
        front = file.read(512)
    if front.startswith((b"PK\3\4", b"PK\5\6")):
        return "zip"
    return "tar" if front[257:262] == b"ustar" else None


@dataclasses.dataclass(frozen=True, eq=False)
class Archive:
    """The members of one file. Where a name repeats, the last counts, as it does on unpacking."""

    snapshot: Snapshot
    is_zip: bool
    names: bytes  # Each ends with a NUL.
    rows: NDArray[np.int64]  # Each holds a `Member`.

    @classmethod
    def open(cls, path: str) -> "Archive":
        """Raises DataError if the file is damaged, or if the core could not read a member."""
        location = FilePath.of(path)
        snapshot, is_zip = Snapshot.of(location.real), _kind_of(location.real) != "tar"
        build = functools.partial(_index, location, is_zip)
        stored = io.BytesIO(cached_index("archive 2", location.real, build))
        rows = np.load(stored)
        return cls(snapshot, is_zip, stored.read(), rows)

    def numbers(self) -> dict[str, int]:
        """Returns the row of each member, by its path in the archive."""
        return {name: n for n, name in enumerate(self._paths()) if not name.endswith("/")}

    def folders(self) -> list[str]:
        """Lists the folders that have entries of their own, each with a slash at its end."""
        return [name for name in self._paths() if name.endswith("/") and name != "/"]

    def _paths(self) -> list[str]:
        return os.fsdecode(self.names).split("\0")[:-1]

    def member(self, number: int) -> Member:
        return Member(*self.rows[number].tolist())

    def reader(self, numbers: NDArray[np.int64]) -> _core.ColumnReader:
        """Returns the core's reader for the content of these members."""
        rows, file = self.rows[numbers], self.snapshot.for_core()
        if self.is_zip:
            return _core.ZipMemberReader(file, rows[:, :5])
        zeros = np.zeros(len(rows), np.int64)
        return _core.ByteRangeReader([file], [None], np.stack([zeros, *rows.T[:2], zeros], axis=1))

    def read(self, number: int) -> bytes:
        """Returns one member's content, or raises `_core.BadSample`."""
        options = _core.ReadOptions(2**30, cache_bytes=0, read_ahead=0)
        return bytes(_core.PlainField(self.reader(np.array([number]))).load(0, options))


def data_offset(file: BinaryIO, header_offset: int) -> int:
    """Returns where the data of a zip file's member begins, which only its local header tells."""
    file.seek(header_offset + _LOCAL_HEADER_BYTES - 4)
    lengths = np.frombuffer(file.read(4).ljust(4, b"\0"), "<u2")
    return header_offset + _LOCAL_HEADER_BYTES + int(lengths.sum(dtype=np.int64))


@contextlib.contextmanager
def reading(path: str) -> Iterator[None]:
    """Turns the complaints of zipfile and tarfile into a DataError for the file."""
    try:
        yield
    except _COMPLAINTS as error:
        raise bad_file(path, f"the archive is damaged or truncated: {error}") from None


def _index(location: FilePath, is_zip: bool) -> bytes:
    with filesystem.open(location.real) as file, reading(location.given):
        members = dict((zip_members if is_zip else _tar_members)(file, location.given))
    np.save(stored := io.BytesIO(), np.array([*members.values()], np.int64).reshape(-1, 7))
    return stored.getvalue() + os.fsencode("".join(f"{name}\0" for name in members))


def _normal(name: str) -> str:
    return os.path.normpath("/" + name.replace("\\", "/")).lstrip("/")


def zip_members(file: BinaryIO, path: str) -> Iterator[tuple[str, Member]]:
    size = file.seek(0, os.SEEK_END)
    entries = sorted(zipfile.ZipFile(file).infolist(), key=lambda entry: entry.header_offset)
    for entry, after in zip(entries, [*entries[1:], None], strict=False):
        name, flags, start = entry.filename, entry.flag_bits, entry.header_offset
        if not flags & _HAS_UTF8_NAME:  # These are the bytes that `unzip` would give it.
            name = os.fsdecode(entry.orig_filename.encode("cp437"))
        if name.endswith(("/", "\\")):
            yield f"{_normal(name)}/", _FOLDER
            continue
        is_deflated = entry.compress_type == zipfile.ZIP_DEFLATED
        if flags & _IS_ENCRYPTED or not (is_deflated or entry.compress_type == zipfile.ZIP_STORED):
            how = "encrypted" if flags & _IS_ENCRYPTED else "compressed with other than deflate"
            raise bad_file(path, f"its member {name} is {how}; unpack the file, or zip it again")
        room = (size if after is None else after.header_offset) - start
        if start < 0 or entry.compress_size > room or entry.file_size >= 2**62:
            raise zipfile.BadZipFile(f"its member {name} lies outside its place")
        if after is None:  # The central directory follows it.
            room = min(room, data_offset(file, start) + entry.compress_size - start)
        yield (
            _normal(name),
            Member(
                start,
                min(room, _LOCAL_HEADER_BYTES + _LONGEST_FIELDS + entry.compress_size),
                entry.compress_size,
                entry.file_size,
                entry.CRC,
                is_deflated,
                has_own_crc=not flags & _HAS_SUMS_AFTER_DATA,
            ),
        )


class _TarHeaders(io.RawIOBase):
    """A file for tarfile, which seeks and reads as far as a damaged header tells it to."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, file.seek(0, os.SEEK_END)
        file.seek(0)

    def tell(self) -> int:
        return self._file.tell()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if not self.tell() - 1 <= offset <= self._size:
            raise tarfile.ReadError("a member lies outside the file")
        return self._file.seek(offset, whence)

    def read(self, size: int = -1) -> bytes:
        if not 0 <= size <= _LONGEST_TAR_HEADER:
            raise tarfile.ReadError("a header is too long")
        return self._file.read(size)


def open_tar(file: BinaryIO) -> tarfile.TarFile:
    """Opens a plain tar file, to list it from its start."""
    return tarfile.open(fileobj=_TarHeaders(file), mode="r:")


def _tar_members(file: BinaryIO, path: str) -> Iterator[tuple[str, Member]]:
    found: dict[str, Member] = {}
    links: dict[str, str] = {}
    with open_tar(file) as archive:
        for entry in archive:
            name = _normal(entry.name)
            if entry.issym() or entry.islnk():
                folder = os.path.dirname(name) if entry.issym() else ""
                links[name] = _normal(os.path.join(folder, entry.linkname))
            elif entry.issparse():
                raise bad_file(path, f"its member {name} is sparse; unpack the file")
            elif entry.isdir():
                found[f"{name}/"] = _FOLDER
            elif entry.isfile():
                found[name] = Member(entry.offset_data, entry.size, entry.size, entry.size)
        # tarfile takes a damaged header, or the lack of one, for the end.
        file.seek(archive.offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError(
                f"there is neither a member nor the end at byte {archive.offset}"
            )
    yield from found.items()
    for name, target in links.items():
        if target not in found:
            raise bad_file(path, f"its member {name} links to no file in it; unpack the file")
        yield name, found[target]
