"""`Frames`, which has a row for each frame of some videos."""

import concurrent.futures
import errno
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.array import Array
from turboloader._fields.column import Column
from turboloader._fields.declarations import Fields, FieldsArgument
from turboloader._fields.media import containers
from turboloader._fields.media.frames import VideoIndex, build_index, read_frames
from turboloader._io import filesystem
from turboloader._io.paths import Paths, expand
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources.base import MAX_SAMPLE_BYTES, SampleLocation, Source
from turboloader._sources.images.scan import files_under
from turboloader._sources.images.source import file_list
from turboloader._sources.media.files import VideoFiles
from turboloader._sources.selection import spans_between
from turboloader._util.cpus import usable_cpus
from turboloader._util.errors import bad_file, no_such_field
from turboloader._util.urls import plain


def column_of_frames(
    files: _core.FileList, rows: NDArray[np.int64], find: Callable[[VideoIndex, int, int], int]
) -> Column:
    """Each file has so many rows. `find(index, file, row)` gives the number of a row's frame."""
    containers.ffmpeg()
    indexes = containers.Indexes(VideoIndex, build_index)

    def decode(file: _core.MediaFile, number: int, row: int, draw: float) -> NDArray[Any]:
        index = indexes.of(file, number)
        return read_frames(file, index, [find(index, number, row)]).squeeze(0)

    values = _core.DecodedFiles(files, decode, rows)
    return Column(values, "numbers", np.dtype(np.uint8), (None, None, 3), layout="HWC")


class Frames(Source):
    """Has a row for each frame of some videos, and an episode for each file, as `Steps` needs.

    Opening it indexes each file once. It needs the extra `video`.

    Args:
        paths: A file, a folder, a glob or a list of files or URLs.
        fields: Any of "image" and "path". By default a sample is the image alone.
        storage_options: The options that fsspec takes for URLs, such as credentials.
        disk_cache_bytes: How many bytes of remote files may be kept on the local disk.

    Example:
        ```python
        pairs = turboloader.Image("image", at=[0, 1])
        steps = turboloader.Steps(turboloader.Frames("kinetics"), margin=(0, 1), fields=pairs)
        ```
    """

    __module__ = "turboloader"
    _format = "video"

    def __init__(
        self,
        paths: Paths,
        *,
        fields: FieldsArgument | None = None,
        storage_options: Mapping[str, Any] | None = None,
        disk_cache_bytes: int = 0,
    ) -> None:
        self._remote_paths = RemotePaths(storage_options, disk_cache_bytes)
        names = given = expand(self._remote_paths.paths(paths))
        if len(given) == 1 and filesystem.isdir(given[0]):
            names = files_under(given[0], VideoFiles.takes)
        if not names:
            raise FileNotFoundError(errno.ENOENT, "Expected videos, found none in", plain(given[0]))
        self._files = file_list(names)
        self._starts = np.cumsum([0, *self._count_frames()])
        super().__init__(fields)

    def _count_frames(self) -> list[int]:
        indexes = containers.Indexes(VideoIndex, build_index)
        counts = _core.DecodedFiles(self._files, lambda x, n, *_: np.array(len(indexes.of(x, n))))
        options = _core.ReadOptions(MAX_SAMPLE_BYTES, cache_bytes=0, read_ahead=0)

        def count(number: int) -> int:
            try:
                return int(_core.PlainField(counts).load(number, options))
            except _core.BadSample as cause:
                raise bad_file(
                    self._path(number), f"its frames cannot be counted: {cause}"
                ) from None

        with concurrent.futures.ThreadPoolExecutor(
            min(usable_cpus(), 8), initializer=_core.unbind_thread
        ) as threads:
            return list(threads.map(count, range(len(self._files))))

    def _path(self, number: int) -> str:
        return plain(os.fsdecode(self._files.path(number)))

    def _open(self, fields: Fields | None) -> Fields:
        for name in fields.names if fields else ():
            if name not in ("image", "path"):
                raise no_such_field(name, ["image", "path"])
        return fields or Fields.parse("image")

    def _count(self) -> int:
        return int(self._starts[-1])

    def _file_spans(self) -> NDArray[np.int64]:
        return spans_between(self._starts)

    def _locate(self, index: int, field: str | None = None) -> SampleLocation:
        number = int(np.searchsorted(self._starts, index, "right")) - 1
        return SampleLocation(self._path(number), f"frame {index - self._starts[number]}")

    def _holds_images(self, name: str) -> bool:
        return name == "image"

    def _stored_column(self, field: Array) -> Column:
        counts = np.diff(self._starts)
        if field.name == "path":
            of_rows = _core.Selection(np.repeat(np.arange(len(counts)), counts))
            paths = _core.Selected(_core.FilePaths(self._files), of_rows)
            return Column(paths, "text", finish=os.fsdecode)

        def find(index: VideoIndex, number: int, row: int) -> int:
            if len(index) != counts[number]:
                raise _core.BadSample("the file has changed since it was opened")
            return row

        return column_of_frames(self._files, counts, find)
