"""Describes an h5py dataset as a `StoredArray`, which the core reads natively where it can."""

import dataclasses
import errno
import math
import os
from typing import Any
from urllib.parse import unquote

import numpy as np

from turboloader._io import filesystem
from turboloader._sources.arrays import cf, fallback
from turboloader._sources.arrays.hdf5 import matlab
from turboloader._sources.arrays.hdf5.chunk_index import storage_in_file
from turboloader._sources.arrays.hdf5.filters import filters_of, load_plugins, native_codecs
from turboloader._sources.arrays.stored import (
    InFallback,
    InHeap,
    InMemory,
    StoredArray,
    Unfit,
    Unreadable,
    needs_whole_fill,
)
from turboloader._util import resource_errors

_FILE_DRIVERS = ("sec2", "stdio", "direct")
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, 524)  # 524 is Linux's ENOTSUPP.


def open_file(h5py: Any, path: str) -> Any:
    """Opens a file for reading, and does without HDF5's lock if that cannot be had."""
    if filesystem.is_remote(path):
        return h5py.File(filesystem.open(path), "r")
    try:
        return h5py.File(path, "r")
    except BlockingIOError as error:
        cause = "another process has it open for writing; wait until that closes it"
        raise BlockingIOError(error.errno, f"cannot read {path}: {cause}") from None
    except OSError as error:
        # The file system has no locks, or this process has the file open without one. Only the
        # text tells the second case from a file that a crashed writer left, which must be refused.
        if error.errno not in _NO_LOCKS and "locking flag" not in str(error):
            raise
    return h5py.File(path, "r", locking=False)


def _require_sources(dataset: Any) -> None:
    """Raises if descriptors have run out, which would make an unlimited virtual dataset too short.

    Such a dataset ends before the first source that cannot be opened, and h5py caches its shape.
    """
    if dataset.is_virtual and None in dataset.maxshape:
        resource_errors.check_descriptors()


def _reopen(path: str, name: str) -> Any:
    import h5py

    dataset = open_file(h5py, path)[name]
    load_plugins(h5py, dataset)
    _require_sources(dataset)
    return dataset


def describe(dataset: Any) -> StoredArray:
    import h5py

    if dataset.shape is None:
        raise Unfit("has a null data space")
    _require_sources(dataset)
    try:
        dtype = dataset.dtype
    except (TypeError, ValueError) as error:
        raise Unfit(f"has a type that h5py cannot read ({error})") from None
    attributes = dataset.attrs
    if (
        "NAME" in attributes
        and b"not a netCDF variable" in np.asarray(attributes["NAME"]).tobytes()
    ):
        raise Unfit("is a NetCDF dimension without values")
    if attributes.get("MATLAB_empty"):
        return matlab.empty_array(dataset)
    if math.prod(dataset.shape) * dtype.itemsize >= 2**63:
        raise Unreadable(f"has the absurd shape {dataset.shape}")

    file = dataset.file
    path, snapshot = os.path.realpath(file.filename), None
    if is_remote := filesystem.is_remote(file.filename):
        path = unquote(file.filename, errors="surrogateescape")
    has_path = (is_remote or file.driver in _FILE_DRIVERS) and dataset.name is not None
    if is_remote and (dataset.is_virtual or dataset.external):
        raise Unreadable("lies in other files, which HDF5 cannot follow from a URL")
    if has_path and file.mode == "r":  # A writer changes its file even by closing it.
        snapshot = filesystem.Snapshot.of(path)
    others = sorted(_find_sources(h5py, dataset) - {path})
    others += [
        os.path.realpath(name) for name, _, _ in dataset.external or [] if os.path.isfile(name)
    ]
    snapshots = (*filter(None, [snapshot]), *map(filesystem.Snapshot.of, others))
    as_opened = path if is_remote else filesystem.absolute(file.filename)
    reopen = fallback.ArrayOpener(_reopen, (as_opened, dataset.name), snapshots)
    in_fallback = InFallback(reopen if has_path else fallback.OpenArray(dataset))
    array = StoredArray(
        f"{path}:{dataset.name}" + ("" if has_path else f" at {id(dataset):#x}"),
        dataset.shape,
        dtype,
        in_fallback,
        dataset.chunks,
        codec="+".join(each.name for each in filters_of(dataset)),
        attributes={name: attributes[name] for name in cf.ATTRIBUTES if name in attributes},
        outside_chunks=dtype.hasobject,
        dimensions=_dimensions(dataset),
        is_transposed="MATLAB_class" in attributes,
    )
    if has_path:
        array = _natively(h5py, dataset, array, path, snapshot) or array
    if isinstance(array.storage, InFallback) and (lacking := load_plugins(h5py, dataset)):
        raise Unreadable(
            f"needs the filter {lacking[0]}, which h5py lacks; try pip install hdf5plugin"
        )
    return array


def _dimensions(dataset: Any) -> tuple[str | None, ...]:
    """Returns the axis names. NetCDF attaches a scale to each axis, and a scale names its own."""
    if "DIMENSION_LIST" not in dataset.attrs:
        is_scale = dataset.ndim == 1 and "CLASS" in dataset.attrs and dataset.is_scale
        return (os.path.basename(dataset.name or ""),) if is_scale else ()
    try:
        return tuple(os.path.basename(x[0].name or "") if x else None for x in dataset.dims)
    except (KeyError, OSError, RuntimeError) as error:  # It was copied without its scales.
        if resource_errors.is_transient(error):
            raise
        return ()


def _find_sources(h5py: Any, dataset: Any, above: tuple[Any, ...] = ()) -> set[str]:
    """Returns the files of a virtual dataset, and raises Unreadable if one is missing.

    HDF5 itself would silently give fill values for a missing source.
    """
    if not dataset.is_virtual or dataset in above:
        return set()
    path = dataset.file.filename
    folder = os.path.dirname(filesystem.absolute(path))
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", folder).split(":")
    properties = dataset.id.get_create_plist()
    sources = {
        (properties.get_virtual_filename(n), properties.get_virtual_dsetname(n))
        for n in range(properties.get_virtual_count())
    }

    found: set[str] = set()

    def is_in(file: Any, inner: str) -> bool:
        if not isinstance(source := file.get(inner), h5py.Dataset):
            return False
        found.update(_find_sources(h5py, source, (*above, dataset)))
        return True

    def is_there(name: str, inner: str) -> bool:
        if "%b" in (name + inner).replace("%%", ""):  # This pattern matches any number of files.
            return True
        name, inner = name.replace("%%", "%"), inner.replace("%%", "%")
        if name == ".":
            return is_in(dataset.file, inner)
        tail = os.path.basename(name) if os.path.isabs(name) else name
        beside = [os.path.join(each, tail) for each in (*filter(None, prefixes), folder)]
        last = [tail, os.path.join(os.path.dirname(os.path.realpath(path)), tail)]
        for candidate in (
            [name] * os.path.isabs(name) + beside + last
        ):  # HDF5 searches in this order.
            try:
                with open_file(h5py, candidate) as file:
                    found.add(os.path.realpath(candidate))
                    return is_in(file, inner)
            except OSError as error:
                if resource_errors.is_transient(error):
                    raise
        return False

    if missing := sorted(f"{name}:{inner}" for name, inner in sources if not is_there(name, inner)):
        raise Unreadable(
            f"is a virtual dataset that is missing {len(missing)} of its {len(sources)} sources, "
            f"such as {missing[0]}; restore them, or set HDF5_VDS_PREFIX to their folder"
        )
    return found


def _is_plain(h5py: Any, stored_type: Any, dtype: np.dtype[Any]) -> bool:
    """Returns whether the stored bytes are NumPy's, so that HDF5 would not convert them."""
    try:
        return not dtype.hasobject and bool(stored_type == h5py.h5t.py_create(dtype, logical=True))
    except (TypeError, ValueError):
        return False


def _natively(
    h5py: Any, dataset: Any, array: StoredArray, path: str, snapshot: filesystem.Snapshot | None
) -> StoredArray | None:
    """Returns the array with a storage that the core reads, or None if it needs the fallback."""
    properties = dataset.id.get_create_plist()
    if dataset.is_virtual or properties.get_external_count() > 0:
        return None
    if (codecs := native_codecs(filters_of(dataset))) is None:
        return None
    is_compact = properties.get_layout() == h5py.h5d.COMPACT
    stored_type = dataset.id.get_type()

    if array.element is None or array.inner_shape:
        if not _is_plain(h5py, stored_type, array.dtype):
            return None
        if is_compact:  # It is part of the metadata, and under 64 KiB.
            values = np.empty(array.shape, array.dtype)
            dataset.id.read(h5py.h5s.ALL, h5py.h5s.ALL, values, stored_type)
            return dataclasses.replace(array, storage=InMemory(values))
        fill = _fill(h5py, dataset)
        if needs_whole_fill(array.dtype, fill):
            return None
        storage = storage_in_file(dataset, array.dtype.itemsize, codecs, path, snapshot)
        return dataclasses.replace(array, storage=storage, fill=fill) if storage else None

    if is_compact or properties.fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED:
        return None
    element = array.element
    if isinstance(element, np.dtype) and not _is_plain(h5py, stored_type.get_super(), element):
        return None
    file_properties = dataset.file.id.get_create_plist()
    address_bytes, length_bytes = file_properties.get_sizes()
    reference = np.dtype((np.void, 8 + address_bytes))
    if not (storage := storage_in_file(dataset, reference.itemsize, codecs, path, snapshot)):
        return None
    assert isinstance(array.storage, InFallback)
    references = dataclasses.replace(array, dtype=reference, storage=storage)
    sizes = (file_properties.get_userblock(), address_bytes, length_bytes)
    return dataclasses.replace(
        array, storage=InHeap(references, storage, sizes, array.storage.open)
    )


def _fill(h5py: Any, dataset: Any) -> bytes:
    properties = dataset.id.get_create_plist()
    if (
        properties.fill_value_defined() != h5py.h5d.FILL_VALUE_USER_DEFINED
        or properties.get_fill_time() == h5py.h5d.FILL_TIME_NEVER
    ):
        return b""
    return np.asarray(dataset.fillvalue, dataset.dtype.base).tobytes()
