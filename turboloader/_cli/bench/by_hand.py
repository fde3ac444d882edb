"""The datasets that one would write by hand to read each format with torch's DataLoader."""

import bisect
import dataclasses
import functools
import io
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import PIL.Image
import torch.utils.data

from turboloader._cli.bench.files import FileDataset, read_file
from turboloader._cli.bench.workload import Workload
from turboloader._sources import formats
from turboloader._sources.images.array_files import ArrayFiles

_SHUFFLE_BUFFER = 1024


def _sample_processor(workload: Workload) -> Callable[[list[Any]], tuple[Any, ...]]:
    """Returns a function that transforms a sample's images, and puts numbers in native order."""
    from torchvision import transforms

    transform = workload.steps(transforms, [transforms.ToTensor()])

    def process(value: Any, is_image: bool) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.hasobject and not value.shape:
            value = value.item()
        if is_image:
            return transform(PIL.Image.open(io.BytesIO(value)).convert("RGB"))
        is_swapped = isinstance(value, np.ndarray) and not value.dtype.isnative
        return value.astype(value.dtype.newbyteorder("=")) if is_swapped else value

    return lambda values: tuple(map(process, values, workload.are_images))


def _open_hdf5(path: str) -> Any:
    import h5py

    return h5py.File(path, "r")


def _open_zarr(path: str) -> Any:
    import zarr

    return zarr.open(path if os.path.isdir(path) else zarr.storage.ZipStore(path), mode="r")


class Rows(torch.utils.data.Dataset[Any]):
    """Each worker opens a file when it first needs it, since handles do not survive a fork."""

    def __init__(self, workload: Workload, open_file: Callable[[str], Any]) -> None:
        source: Any = workload.source()
        self._open_file = open_file
        self._workload = workload
        self._process = _sample_processor(workload)
        self._locations = [group.location for group in source._array_groups]
        self._starts = source._windowing.starts
        self._arrays: dict[int, list[Any]] = {}

    def __len__(self) -> int:
        return self._workload.samples

    def _open(self, path: str, group: str) -> list[Any]:
        top = self._open_file(path)
        if hasattr(top, "dtype"):
            return [top]
        return [top[f"{group}/{name}".lstrip("/")] for name in self._workload.names]

    def __getitem__(self, index: int) -> Any:
        number = bisect.bisect_right(self._starts, index) - 1
        if number not in self._arrays:
            self._arrays[number] = self._open(*self._locations[number])
        return self._process(
            [array[index - self._starts[number]] for array in self._arrays[number]]
        )


@dataclasses.dataclass
class Records(torch.utils.data.IterableDataset[Any]):
    """Reads with the tfrecord package. Workers share a plain file, but not a compressed one."""

    workload: Workload

    def __post_init__(self) -> None:
        from tfrecord.tools.tfrecord2idx import create_index

        source: Any = self.workload.source()
        self._process = _sample_processor(self.workload)
        self._compression = source._shards.compression or None
        features = [source._features[name] for name in self.workload.names]
        self._names = [each.name for each in features if not each.is_sequence]
        self._lists = [each.name for each in features if each.is_sequence] or None
        self._folder = tempfile.TemporaryDirectory(prefix="turboloader-bench-")
        for number, path in enumerate(() if self._compression else self.workload.paths):
            create_index(path, f"{self._folder.name}/{number}")

    def _examples(self) -> Iterator[Any]:
        from tfrecord.reader import tfrecord_loader

        worker = torch.utils.data.get_worker_info()
        share = (worker.id, worker.num_workers) if worker else (0, 1)
        for number, path in enumerate(self.workload.paths):
            if self._compression and number % share[1] != share[0]:
                continue
            index, own = (
                (None, None) if self._compression else (f"{self._folder.name}/{number}", share)
            )
            for found in tfrecord_loader(
                path, index, self._names, own, self._lists, self._compression
            ):
                yield {**found[0], **found[1]} if self._lists else found

    def __iter__(self) -> Iterator[Any]:
        from tfrecord.iterator_utils import shuffle_iterator

        for example in shuffle_iterator(self._examples(), _SHUFFLE_BUFFER):
            yield self._process(
                [example[name.removeprefix("sequence/")] for name in self.workload.names]
            )


def _web_dataset(workload: Workload) -> Any:
    import webdataset

    process = _sample_processor(workload)
    shards = webdataset.WebDataset(
        workload.paths, shardshuffle=len(workload.paths), empty_check=False
    )
    return shards.shuffle(_SHUFFLE_BUFFER).decode().to_tuple(*workload.names).map(process)


class TableRows(torch.utils.data.Dataset[Any]):
    """Maps the files of Hugging Face's `datasets`, to which it first converts the table."""

    def __init__(self, workload: Workload) -> None:
        import datasets

        datasets.disable_progress_bars()
        source: Any = workload.source()
        self._folder = tempfile.TemporaryDirectory(prefix="turboloader-bench-")
        datasets.Dataset(_arrow_table(source, workload)).save_to_disk(self._folder.name)
        numbers = [name for name in workload.names if source._column(name).kind == "numbers"]
        self._rows = datasets.load_from_disk(self._folder.name)
        self._rows.set_format("numpy", numbers, output_all_columns=True)
        self._workload = workload
        self._process = _sample_processor(workload)

    def __len__(self) -> int:
        return self._workload.samples

    def __getitem__(self, index: int) -> Any:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: list[int]) -> list[Any]:
        batch, are_images = self._rows[indices], self._workload.are_images
        rows = zip(*(batch[name] for name in self._workload.names), strict=True)
        return [self._process(list(map(_content, row, are_images))) for row in rows]


def _arrow_table(source: Any, workload: Workload) -> Any:
    """Returns the workload's columns, in which the paths of images are absolute."""
    import pyarrow

    reader, columns = source._reader, {}
    for name, is_image in zip(workload.names, workload.are_images, strict=True):
        if is_image and reader.may_name_files(name):
            columns[name] = [source._locate(n, name).path for n in range(source._count())]
        else:
            columns[name] = reader.stored.read(reader.path_of(name))
    return pyarrow.table(columns)


def _content(value: Any, is_image: bool) -> Any:
    if isinstance(value, np.ndarray):
        return value.copy()  # Arrow's memory is not writable, and torch warns of that.
    if is_image and isinstance(value, dict):
        value = value["bytes"] or value["path"]
    return read_file(value) if is_image and isinstance(value, str) else value


def _load_npy(path: str) -> Any:
    return np.load(io.BytesIO(read_file(path)))


def _collate(samples: list[Any]) -> Any:
    """Pads ragged arrays, and leaves other objects in lists."""

    def column(values: Any) -> Any:
        if not isinstance(values[0], np.ndarray | np.number | torch.Tensor | int):
            return list(values)
        try:
            return torch.utils.data.default_collate(values)
        except RuntimeError:
            return torch.nn.utils.rnn.pad_sequence(list(map(torch.as_tensor, values)), True)

    return [column(values) for values in zip(*samples, strict=True)]


# The keys are the packages that the table of formats names as peers.
_DATASETS: dict[str | None, Callable[[Workload], Any]] = {
    "numpy": functools.partial(Rows, open_file=functools.partial(np.load, mmap_mode="r")),
    "h5py": functools.partial(Rows, open_file=_open_hdf5),
    "zarr": functools.partial(Rows, open_file=_open_zarr),
    "tfrecord": Records,
    "webdataset": _web_dataset,
    "datasets": TableRows,
}


def data_loader(workload: Workload, workers: int) -> Any:
    if isinstance(workload.source(), ArrayFiles):
        dataset: Any = FileDataset(workload.files(), _load_npy, np.asarray)
    else:
        dataset = _DATASETS[formats.named(workload.format).peer](workload)
    return torch.utils.data.DataLoader(
        dataset,
        workload.batch_size,
        shuffle=not isinstance(dataset, torch.utils.data.IterableDataset),
        num_workers=workers,
        collate_fn=_collate,
        persistent_workers=workers > 0,
        pin_memory=workload.device is not None,
    )
