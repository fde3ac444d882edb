"""Says what a file is, if it is in no format that we read."""

import itertools
import os
import re
from collections.abc import Iterator

from turboloader import _core
from turboloader._io import filesystem
from turboloader._io.paths import is_hidden_file, is_hidden_folder
from turboloader._util.errors import bad_file

# What to do about it, by a pattern for the file's first bytes.
_CONVERTIBLE = {
    rb"CDF[\1\2\5]": "NetCDF-3; convert it with nccopy -k nc4",
    rb"MATLAB 5": "a MATLAB 5 file; save it with -v7.3",
    rb"BZh|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed, but not by gzip; unpack it",
}
# Each format's name, a pattern for its first bytes, and its suffixes.
_NOT_READ = [
    ("Parquet", rb"PAR1", ".parquet"),
    ("Arrow", rb"ARROW1", ".arrow .feather"),
    ("MP4 or QuickTime", rb".{4}ftyp", ".mp4 .m4a .mov"),
    ("Matroska or WebM", rb"\x1aE\xdf\xa3", ".mkv .webm"),
    ("AVI", rb"RIFF.{4}AVI ", ".avi"),
    ("WAV", rb"RIFF.{4}WAVE", ".wav"),
    ("FLAC", rb"fLaC", ".flac"),
    ("Ogg", rb"OggS", ".ogg .opus"),
    ("MP3", rb"ID3", ".mp3"),
    ("NIfTI", rb".{344}n[+i]1\0|.{4}n[+i]2\0", ".nii"),
    ("DICOM", rb".{128}DICM", ".dcm"),
    ("NRRD", rb"NRRD000", ".nrrd"),
    ("GRIB", rb"GRIB", ".grib .grib2"),
    ("HDF4", rb"\x0e\x03\x13\x01", ""),
    ("SQLite", rb"SQLite format 3", ""),
    ("LMDB", rb".{16}\xde\xc0\xef\xbe", ".mdb"),
    ("MXNet RecordIO", rb"\x0a\x23\xd7\xce", ".rec"),
    ("safetensors", rb".{4}\0{4}\{\"", ".safetensors"),
    ("CSV", None, ".csv .tsv"),
    ("JSON", None, ".json .jsonl .ndjson"),
    ("pickle", None, ".pkl .pickle .pt .pth"),
    ("NumPy .npz", None, ".npz"),
]
_LOOKS_IN_A_FOLDER = 8


def _describe(path: str) -> str | None:
    with filesystem.open(path) as file:
        front = file.read(512)
    suffix = os.path.splitext(path.lower().removesuffix(".gz"))[1]
    names = [name for name, start, _ in _NOT_READ if start and re.match(start, front, re.DOTALL)]
    names += [name for name, _, suffixes in _NOT_READ if suffix in suffixes.split()]
    if names:
        return f"in the {names[0]} format, which we do not read; load it in a torch Dataset"
    if front.startswith(b"PK\3\4"):
        return "a zip file, and no Zarr store; unpack it"
    return next((text for start, text in _CONVERTIBLE.items() if re.match(start, front)), None)


def refusal(path: str) -> Exception:
    """The error for a path that `open` cannot open."""
    if not filesystem.exists(path):
        return filesystem.not_found(path)
    found = "one of several folders"
    if not filesystem.isdir(path):
        found = "in no known format; for bare numbers, use Arrays(x=Raw(path, dtype))"
    if filesystem.isfile(path):
        found = _describe(path) or found
        try:
            _core.record_format(os.fsencode(path))
        except _core.BadSample as cause:
            return bad_file(path, cause)
    expected = "one folder of images, or image, HDF5, Zarr, TFRecord, tar or .npy files"
    return bad_file(path, f"expected {expected}, but this is {found}")


def _some_files(folder: str, depth: int) -> Iterator[str]:
    entries = sorted(filesystem.scandir(folder), key=lambda entry: entry.name)
    files = (x.path for x in entries if not (x.is_dir() or is_hidden_file(x.name)))
    yield from itertools.islice(filter(filesystem.isfile, files), _LOOKS_IN_A_FOLDER)
    inner = [x.path for x in entries if x.is_dir() and not is_hidden_folder(x.name)]
    if inner and depth:
        yield from _some_files(inner[0], depth - 1)


def hint_for_folder(root: str) -> str:
    """Names the format of the largest of a few files in a folder, if that is known."""
    for path in sorted(_some_files(root, depth=2), key=filesystem.getsize, reverse=True)[:1]:
        if found := _describe(path):
            return f" ({os.path.basename(path)} is {found})"
    return ""
