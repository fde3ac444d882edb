"""`LeRobot`, which joins a robot's videos to the tables of its states and actions."""

import itertools
import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.array import Array
from turboloader._fields.column import Column
from turboloader._fields.declarations import Field, Fields, FieldsArgument
from turboloader._fields.label import Label
from turboloader._fields.media.frames import VideoIndex
from turboloader._io import filesystem
from turboloader._io.paths import Path
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources.base import SampleLocation, Source
from turboloader._sources.images.source import file_list
from turboloader._sources.media.frames import column_of_frames
from turboloader._sources.selection import spans_between
from turboloader._sources.tables.source import Table
from turboloader._util.errors import bad_file, no_such_field, require
from turboloader._util.urls import plain

_INFO = "meta/info.json"


def is_lerobot(root: str) -> bool:
    path = os.path.join(root, _INFO)
    return filesystem.isfile(path) and b"codebase_version" in _read(path)


def _read(path: str) -> bytes:
    with filesystem.open(path) as file:
        return file.read()


def _json_rows(path: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in _read(path).splitlines() if line.strip()]


def _parquet_rows(path: str) -> list[dict[str, Any]]:
    """Leaves out the statistics of episodes, which are most of their table."""
    require("pyarrow", "LeRobot", extra="tables")
    import pyarrow.parquet

    with filesystem.open(path) as file, pyarrow.parquet.ParquetFile(file) as table:
        names = [x for x in table.schema_arrow.names if not x.startswith("stats/")]
        rows: list[dict[str, Any]] = table.read(names, use_threads=False).to_pylist()
    return rows


class LeRobot(Source):
    """Reads a dataset in version 2 or 3 of LeRobot's format. It has a row for each step.

    Its fields are the features in `meta/info.json` and the text "task". `Steps` knows its
    episodes. It needs the extras `tables` and `video`.

    Args:
        root: The dataset's folder, or its URL.
        fields: The fields that each sample has. By default they are all the features.
        storage_options: The options that fsspec takes for URLs, such as credentials.
        disk_cache_bytes: How many bytes of remote files may be kept on the local disk.

    Attributes:
        fps: The steps in a second.

    Example:
        ```python
        actions = turboloader.Array("action", at=range(16), pad="edge")
        steps = turboloader.Steps(turboloader.LeRobot("pusht"), fields=actions)
        ```
    """

    __module__ = "turboloader"
    _format = "LeRobot"

    def __init__(
        self,
        root: Path,
        *,
        fields: FieldsArgument | None = None,
        storage_options: Mapping[str, Any] | None = None,
        disk_cache_bytes: int = 0,
    ) -> None:
        self._remote_paths = RemotePaths(storage_options, disk_cache_bytes)
        self._root = self._remote_paths.path(os.path.expanduser(os.fsdecode(root)))
        try:
            self._read_metadata()
        except (KeyError, TypeError, json.JSONDecodeError) as error:
            cause = f"this is not the metadata of a LeRobot dataset: {error!r}"
            raise bad_file(plain(os.path.join(self._root, "meta")), cause) from None
        self._table = Table(list(dict.fromkeys(self._tables)), fields="episode_index")
        self._check_rows()
        super().__init__(fields)

    def _read_metadata(self) -> None:
        info = json.loads(_read(os.path.join(self._root, _INFO)))
        version, self.fps = str(info["codebase_version"]), float(info["fps"])
        if version.startswith("v2"):
            episodes = _json_rows(os.path.join(self._root, "meta/episodes.jsonl"))
        elif version.startswith("v3"):
            episodes = []
            for number in itertools.count():  # A plain web server could not list them.
                if len(episodes) >= info["total_episodes"]:
                    break
                name = "meta/episodes/chunk-{:03}/file-{:03}.parquet".format(
                    *divmod(number, info["chunks_size"])
                )
                episodes += _parquet_rows(os.path.join(self._root, name))
        else:
            raise bad_file(
                plain(self._root), f"LeRobot's format {version} is not read, but 2 and 3"
            )
        episodes.sort(key=lambda each: each["episode_index"])

        def paths(template: str, prefix: str, camera: str = "") -> list[str]:
            def of(episode: dict[str, Any]) -> str:
                number = episode["episode_index"]
                parts = {x: episode.get(f"{prefix}/{x}") for x in ("chunk_index", "file_index")}
                parts |= {"episode_index": number, "episode_chunk": number // info["chunks_size"]}
                return os.path.join(self._root, template.format(video_key=camera, **parts))

            return list(map(of, episodes))

        self._names = list(info["features"])
        self._is_version_2 = version.startswith("v2")
        self._adds_task = "task_index" in self._names and "task" not in self._names
        self._names += ["task"] * self._adds_task
        cameras = [name for name, each in info["features"].items() if each["dtype"] == "video"]
        self._numbers = np.array([each["episode_index"] for each in episodes])
        self._starts = np.cumsum([0, *(each["length"] for each in episodes)])
        self._tables = paths(info["data_path"], "data")
        self._videos = {x: file_list(paths(info["video_path"], f"videos/{x}", x)) for x in cameras}
        self._first_seconds = {
            x: [each.get(f"videos/{x}/from_timestamp", 0) for each in episodes] for x in cameras
        }

    def _check_rows(self) -> None:
        """The videos are found by the metadata, so the tables must have the rows that it says."""
        found, self._seconds = self._whole("episode_index"), self._whole("timestamp")
        expected = np.repeat(self._numbers, np.diff(self._starts))
        if len(found) != len(expected):
            cause = f"its tables have {len(found)} rows, but its episodes {len(expected)} steps"
            raise bad_file(plain(self._root), cause)
        for row in np.flatnonzero(found != expected)[:1]:
            path, within = self._table._locate(int(row))
            cause = f"{within} is of episode {found[row]}, but the metadata says {expected[row]}"
            raise bad_file(path, cause)

    def _whole(self, name: str) -> NDArray[Any]:
        everything = _core.Episodes(np.array([[0, len(self._table)]]), 0, 0)
        values = _core.AtOffsets(
            self._table._column(name).values, everything, _core.Offsets([], True), None
        )
        return np.ravel(_core.PlainField(values).load(0, self._table._read_options()))

    def _open(self, fields: Fields | None) -> Fields:
        fields = fields or Fields.all_of(self._names)
        for name in fields.names:
            if name not in self._names:
                raise no_such_field(name, self._names)
        return fields

    def _count(self) -> int:
        return int(self._starts[-1])

    def _file_spans(self) -> NDArray[np.int64]:
        return spans_between(self._starts)

    def _locate(self, index: int, field: str | None = None) -> SampleLocation:
        if field not in self._videos:
            return self._table._locate(index)
        episode = int(np.searchsorted(self._starts, index, "right")) - 1
        within = f"episode {self._numbers[episode]}, step {index - self._starts[episode]}"
        return SampleLocation(plain(os.fsdecode(self._videos[field].path(episode))), within)

    def _check_unchanged(self) -> None:
        self._table._check_unchanged()

    def _holds_images(self, name: str) -> bool:
        return name in self._videos or (self._is_in_table(name) and self._table._holds_images(name))

    def _is_in_table(self, name: str) -> bool:
        return name not in self._videos and not (self._adds_task and name == "task")

    def _meaning(self, name: str) -> Field:
        return self._table._meaning(name) if self._is_in_table(name) else super()._meaning(name)

    def _whole_column(self, field: Array | Label) -> Column:
        if self._is_in_table(field.name):
            return self._table._whole_column(field)
        return super()._whole_column(field)

    def _tasks(self) -> Column:
        """In version 3, the text is the index of a pandas frame, which may have no name."""
        path = os.path.join(
            self._root, "meta/tasks." + ("jsonl" if self._is_version_2 else "parquet")
        )
        rows = _json_rows(path) if self._is_version_2 else _parquet_rows(path)
        texts = {x["task_index"]: x.get("task", x.get("__index_level_0__", "")) for x in rows}
        numbers = self._whole("task_index")
        for number in (x for x in np.unique(numbers).tolist() if x not in texts):
            raise bad_file(plain(path), f"it lacks the task {number}")
        values = _core.FallbackReader(len(numbers), lambda row: texts[numbers[row]].encode(), False)
        return Column(values, "text", finish=bytes.decode)

    def _stored_column(self, field: Array) -> Column:
        if field.name not in self._videos:
            return self._tasks()
        firsts, starts, seconds = self._first_seconds[field.name], self._starts, self._seconds
        tolerance = 0.25 / self.fps

        def find(index: VideoIndex, episode: int, step: int) -> int:
            wanted = firsts[episode] + float(seconds[starts[episode] + step])
            frame = int(np.searchsorted(index.times, wanted - tolerance))
            if frame >= len(index) or index.times[frame] > wanted + tolerance:
                raise _core.BadSample(f"the video has no frame at second {wanted:.3f}")
            return frame

        return column_of_frames(self._videos[field.name], np.diff(starts), find)

    def __repr__(self) -> str:
        return f"<LeRobot: {len(self):,} steps in {len(self._numbers):,} episodes>"
