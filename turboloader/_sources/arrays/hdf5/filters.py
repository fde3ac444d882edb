"""Maps an HDF5 dataset's filters to the core's codecs, and loads h5py's plug-ins for the rest."""

import contextlib
import importlib
from typing import Any, NamedTuple

from turboloader import _core
from turboloader._sources.arrays.stored import Codecs

GZIP, SHUFFLE, FLETCHER32 = 1, 2, 3

# This maps a filter's registered number to the core's codec for it and to its usual name.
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
    """Returns the core's codec for each filter, or None if it lacks one."""
    codecs = []
    for number, _, values, _ in filters:
        if number not in _NATIVE or (codec := _NATIVE[number][0]) not in _core.codecs:
            return None
        codecs.append((codec, values[0] if number == SHUFFLE and values else 0))
    return tuple(codecs)


def load_plugins(h5py: Any, dataset: Any) -> list[str]:
    """Imports hdf5plugin if it may be needed, and returns the filters that h5py still lacks."""
    lacking = [each for each in filters_of(dataset) if not h5py.h5z.filter_avail(each.number)]
    if lacking or dataset.is_virtual:
        with contextlib.suppress(ImportError):
            importlib.import_module("hdf5plugin")
    return [each.name for each in lacking if not h5py.h5z.filter_avail(each.number)]
