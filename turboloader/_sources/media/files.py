"""Sources with one video or one sound in each file."""

import os
from collections.abc import Sequence
from typing import Any, ClassVar

from turboloader._fields.audio import Audio
from turboloader._fields.declarations import Field, FieldsArgument
from turboloader._fields.video import Video
from turboloader._io.paths import is_hidden_file
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources import formats
from turboloader._sources.images.source import FileSource, file_list, list_class_folders


class MediaFiles(FileSource):
    """`open` makes one, from a list or from class folders."""

    _kind: ClassVar[type[Video | Audio]]

    def __init__(
        self,
        paths: str | list[str],
        fields: FieldsArgument | None = None,
        classes: Sequence[Any] | None = None,
    ) -> None:
        self._remote_paths = RemotePaths(None, 0)
        self._format = self._content_field
        if isinstance(paths, list):
            super().__init__(file_list(self._remote_paths.paths(paths)), None, fields)
            return
        found = list_class_folders(self._remote_paths.path(paths), classes, self.takes)
        self.classes = found.classes
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}
        super().__init__(found.files, found.labels, fields, members=found.members)

    @classmethod
    def takes(cls, name: str) -> bool:
        return formats.named(cls._content_field).matches_suffix(name) and not is_hidden_file(name)

    def _holds_images(self, name: str) -> bool:
        return False

    def _meaning(self, name: str) -> Field:
        return self._kind(name) if name == self._content_field else name

    def __repr__(self) -> str:
        first = os.fsdecode(self._files.path(0)) if len(self) else ""
        return f"<{len(self)} {self._content_field} files like {os.path.basename(first)!r}>"


class VideoFiles(MediaFiles):
    _content_field, _kind = "video", Video


class AudioFiles(MediaFiles):
    _content_field, _kind = "audio", Audio
