"""An HDF5 data set's filters: their names, our codecs for them, and h5py's plug-ins."""

import contextlib
import importlib
from typing import Any, NamedTuple

from turboloader import _core
from turboloader._sources.arrays.stored import Codecs

GZIP, SHUFFLE, FLETCHER32 = 1, 2, 3

# The filters that the core may have, by their registered numbers: our codec, and the usual name.
_NATIVE = {
    GZIP: ("zlib", "gzip"),
    SHUFFLE: ("shuffle", "shuffle"),
    FLETCHER32: ("fletcher32", "fletcher32"),
    32000: ("lzf", "lzf"),
    32001: ("blosc", "blosc"),
    32004: ("hdf5-lz4", "lz4"),
    32015: ("zstd", "zstd"),
}


class Filter(NamedTuple):
    number: int
    flags: int
    values: tuple[int, ...]
    stored_name: bytes

    @property
    def name(self) -> str:
        if self.number in _NATIVE:
            return _NATIVE[self.number][1]
        stored = self.stored_name.decode(errors="replace").partition(";")[0].strip()
        return stored or f"filter {self.number}"


def filters_of(dataset: Any) -> list[Filter]:
    properties = dataset.id.get_create_plist()
    return [Filter(*properties.get_filter(n)) for n in range(properties.get_nfilters())]


def native_codecs(filters: list[Filter]) -> Codecs | None:
    """None if the core lacks one."""
    codecs = []
    for number, _, values, _ in filters:
        if number not in _NATIVE or (codec := _NATIVE[number][0]) not in _core.codecs:
            return None
        codecs.append((codec, values[0] if number == SHUFFLE and values else 0))
    return tuple(codecs)


def load_plugins(h5py: Any, dataset: Any) -> list[str]:
    """Gives the filters that h5py lacks even then."""
    lacking = [each for each in filters_of(dataset) if not h5py.h5z.filter_avail(each.number)]
    if lacking or dataset.is_virtual:
        with contextlib.suppress(ImportError):
            importlib.import_module("hdf5plugin")
    return [each.name for each in lacking if not h5py.h5z.filter_avail(each.number)]
