"""The table of file formats, which serves `open`, its errors and the command line.

To add a format, write its source, give it a row in `FORMATS` and export the source.
"""

import contextlib
import dataclasses
import os
import re
import zipfile
from collections.abc import Callable

from turboloader import _core
from turboloader._fields import pillow
from turboloader._io import filesystem

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_TABLE = "tables.source:Table"


@dataclasses.dataclass(frozen=True)
class Format:
    """One row of the table of formats.

    Attributes:
        name: What messages and the command line call the format.
        signature: A regular expression for a file's first 512 bytes, or a function that takes a
            path and says whether the file is in this format.
        suffixes: The usual suffixes, with spaces between. They decide only if no signature matches,
            so that a damaged file reaches the source that can say what is wrong with it.
        source: What `open` calls with a list of paths, as "module:name" below this package. It is
            text because the sources import this table. It is None if we do not read the format.
        peer: The package that `turboloader bench` reads the format with, for comparison. It needs
            a dataset in _cli/bench/by_hand.py.
        advice: What the user can do with a file that we do not read.
        is_often_a_sidecar: In a folder with shards of another format, such files describe those.
    """

    name: str
    signature: bytes | Callable[[str], bool] | None
    suffixes: str = ""
    source: str | None = None
    peer: str | None = None
    advice: str = "load it in a torch Dataset, or in a subclass of turboloader.Source"
    is_often_a_sidecar: bool = False

    def matches_content(self, path: str, front: bytes) -> bool:
        if isinstance(self.signature, bytes):
            return re.match(self.signature, front, re.DOTALL) is not None
        return self.signature is not None and self.signature(path)

    def matches_suffix(self, path: str) -> bool:
        return os.path.splitext(path.lower().removesuffix(".gz"))[1] in self.suffixes.split()


def _holds_records(record_format: str) -> Callable[[str], bool]:
    """Returns a test by the core, which also looks inside a compressed file."""

    def test(path: str) -> bool:
        with contextlib.suppress(_core.BadSample):
            return _core.record_format(os.fsencode(path)) == record_format
        return False

    return test


def _is_hdf5_file(path: str) -> bool:
    """The signature follows any user block, whose size is a power of two."""
    with filesystem.open(path) as file:
        size = file.seek(0, os.SEEK_END)
        offsets = [0, *(2**n for n in range(9, size.bit_length()))]
        return any(file.seek(at) >= 0 and file.read(8) == _HDF5_SIGNATURE for at in offsets)


def _is_zipped_zarr(path: str) -> bool:
    with contextlib.suppress(zipfile.BadZipFile), filesystem.open(path) as file:
        if file.read(2) == b"PK":
            with zipfile.ZipFile(file) as archive:
                names = (name.rpartition("/")[2] for name in archive.namelist())
                return any(name in filesystem.ZARR_METADATA for name in names)
    return False


def _begins_with(path: str, prefix: bytes) -> bool:
    with filesystem.open(path) as file:
        return file.read(len(prefix)) == prefix


def _is_arrow(path: str) -> bool:
    """A stream has no signature of its own."""
    is_stream = path.lower().endswith(".arrow") and _begins_with(path, b"\xff" * 4)
    return is_stream or _begins_with(path, b"ARROW1")


def _is_npz(path: str) -> bool:
    return path.lower().endswith(".npz") and _begins_with(path, b"PK")


def is_named_as_image(path: str) -> bool:
    return pillow.is_image_suffix(os.path.splitext(path)[1].lower())


def _is_image(path: str) -> bool:
    return is_named_as_image(path) or pillow.is_image(path)


# The first row that matches wins. A tar, for example, may hold an HDF5 file at byte 512.
FORMATS = (
    Format("arrays", rb"\x93NUMPY", "", "opening:open_npy", "numpy"),
    Format(
        "TFRecord",
        _holds_records("tfrecord"),
        ".tfrecord .tfrecords .tfrec",
        "records.tfrecord:TFRecord",
        "tfrecord",
    ),
    Format(
        "WebDataset",
        _holds_records("tar"),
        ".tar .tgz",
        "records.webdataset:WebDataset",
        "webdataset",
    ),
    Format("HDF5", _is_hdf5_file, ".h5 .hdf5", "arrays.hdf5.source:HDF5", "h5py"),
    Format("Zarr", _is_zipped_zarr, ".zarr", "arrays.zarr.source:Zarr", "zarr"),
    Format("Parquet", rb"PAR1", ".parquet", _TABLE, "datasets", is_often_a_sidecar=True),
    Format("Arrow", _is_arrow, ".arrow .feather", _TABLE, "datasets", is_often_a_sidecar=True),
    Format("npz", _is_npz, ".npz", "arrays.npz:Npz", "numpy", is_often_a_sidecar=True),
    Format("images", _is_image, "", "images.source:ImageFiles"),
    Format(
        "audio",
        rb"RIFF.{4}WAVE|fLaC|OggS|ID3|.{4}ftypM4A",
        ".wav .flac .mp3 .ogg .opus .m4a .mka .aac .aif .aiff .au .wma .caf .w64 .oga .sph",
        "media.files:AudioFiles",
    ),
    Format(
        "video",
        rb".{4}ftyp(?:is|mp4|qt|avc|M4V|3g|dash)|\x1aE\xdf\xa3|RIFF.{4}AVI ",
        ".mp4 .m4v .mov .mkv .webm .avi .ts .mts .m2ts .mpg .mpeg .flv .wmv .3gp .ogv",
        "media.files:VideoFiles",
    ),
    Format("CSV", None, ".csv .tsv", _TABLE, "datasets"),
    Format("JSON Lines", None, ".jsonl .ndjson", _TABLE, "datasets"),
    # The rest are not read. They are here so that an error can say what a file is.
    Format("NIfTI", rb".{344}n[+i]1\0|.{4}n[+i]2\0", ".nii"),
    Format("DICOM", rb".{128}DICM", ".dcm"),
    Format("NRRD", rb"NRRD000", ".nrrd"),
    Format("GRIB", rb"GRIB", ".grib .grib2"),
    Format("HDF4", rb"\x0e\x03\x13\x01"),
    Format("SQLite", rb"SQLite format 3"),
    Format("LMDB", rb".{16}\xde\xc0\xef\xbe", ".mdb"),
    Format("MXNet RecordIO", rb"\x0a\x23\xd7\xce", ".rec"),
    Format("safetensors", rb".{4}\0{4}\{\"", ".safetensors"),
    Format("JSON", None, ".json", advice="if each line holds one sample, open it with Table"),
    Format("spreadsheet", None, ".xlsx .xls .ods", advice="save it as CSV"),
    Format("pickle", None, ".pkl .pickle .pt .pth"),
    Format("NetCDF-3", rb"CDF[\1\2\5]", advice="convert it with nccopy -k nc4"),
    Format("MATLAB 5", rb"MATLAB 5", advice="save it with -v7.3"),
    Format("bzip2", rb"BZh", advice="unpack it, or compress it with gzip"),
    Format("xz", rb"\xfd7zXZ", advice="unpack it, or compress it with gzip"),
    Format("Zstandard", rb"\x28\xb5\x2f\xfd", advice="unpack it, or compress it with gzip"),
)
READABLE = tuple(each for each in FORMATS if each.source is not None)
TABLES = tuple(each for each in FORMATS if each.source == _TABLE)
MEDIA = tuple(each for each in FORMATS if each.name in ("video", "audio"))


def named(name: str) -> Format:
    for each in FORMATS:
        if each.name == name:
            return each
    raise ValueError(f"no format is named {name!r}")
