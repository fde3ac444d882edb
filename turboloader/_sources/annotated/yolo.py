"""The source for images with a YOLO label file for each."""

import errno
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from turboloader._fields.column import Column
from turboloader._fields.declarations import FieldsArgument
from turboloader._io import filesystem
from turboloader._io.paths import Path
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources.annotated import yolo_layout
from turboloader._sources.annotated.base import AnnotatedImages, column_of_lists
from turboloader._sources.annotated.yolo_labels import Labels
from turboloader._sources.base import SampleLocation
from turboloader._sources.images.named_files import NamedFiles
from turboloader._sources.images.source import file_list
from turboloader._util import checks
from turboloader._util.urls import plain


class YOLO(AnnotatedImages):
    """Reads images with a text file of boxes for each, as Ultralytics and Darknet lay them out.

    An image with no label file has no objects. By default a batch is `(images, targets)`, where
    `targets` has a dict of "boxes" and "labels" for each image.

    Args:
        data: The dataset's YAML file, or a folder with `images` and `labels` in it, or the URL of
            either.
        split: The split to read, such as "train". It may be None if there is only one.
        first_label: The label of the files' class 0. Pass 1 for torchvision's detectors, to which
            0 is the background.
        exif: Turn each image upright, as its EXIF orientation says and as Ultralytics does.
        fields: Any of "image", "boxes", "labels" and "path", and "keypoints" if the YAML file has
            a `kpt_shape`.
        storage_options: The options that fsspec takes for URLs, such as credentials.
        disk_cache_bytes: How many bytes of remote files may be kept on the local disk.

    Attributes:
        classes: The name of each label.

    Example:
        ```python
        source = turboloader.YOLO("data.yaml", "train")
        image, target = source[0]
        ```
    """

    __module__ = "turboloader"
    _format = "YOLO"
    _box_format = "cxcywh"
    _is_normalized = True

    def __init__(
        self,
        data: Path,
        split: str | None = None,
        *,
        first_label: int = 0,
        exif: bool = True,
        fields: FieldsArgument | None = None,
        storage_options: Mapping[str, Any] | None = None,
        disk_cache_bytes: int = 0,
    ) -> None:
        self._remote_paths = RemotePaths(storage_options, disk_cache_bytes)
        path = filesystem.absolute(self._remote_paths.path(os.path.expanduser(os.fsdecode(data))))
        first_label = checks.integer("first_label", first_label, 0, 2**20)
        layout = yolo_layout.find(path, split, self._remote_paths)
        label_files, self._unpaired, lacking = yolo_layout.pair_labels(layout.images)
        if lacking and (any(label_files) or fields is None):
            raise FileNotFoundError(
                errno.ENOENT,
                "Expected label files for a folder of images. If it has no objects, make its "
                "folder of labels; to load only images, pass fields='image'. There are none for",
                plain(lacking[0]),
            )
        self._labels = labels = Labels(label_files, layout)
        self._is_labelled = any(label_files)
        self._unlabelled = label_files.count(None)
        self._image_files = file_list(layout.images)
        self._label_files = file_list([each or "" for each in label_files])
        self._exif = bool(exif)
        self._flip, self._has_keypoints = layout.flip_order, layout.keypoint_shape is not None
        names = layout.classes or map(str, range(labels.classes.max(initial=-1) + 1))
        self.classes = [*["N/A"] * first_label, *names]
        labels.classes += first_label
        super().__init__(fields)

    def _field_names(self) -> list[str]:
        of_objects = ["boxes", "labels", *["keypoints"] * self._has_keypoints]
        return ["image", *(of_objects if self._is_labelled else ()), "path"]

    def _count(self) -> int:
        return len(self._image_files)

    def _images(self) -> NamedFiles:
        return NamedFiles(Column(self._image_files, "bytes"), self._image_files, were_found=True)

    def _locate_annotations(self, index: int) -> SampleLocation:
        path = self._label_files.path(index) or self._image_files.path(index)
        return SampleLocation(plain(os.fsdecode(path)))

    def _notes(self) -> list[str]:
        count = self._unlabelled
        return [f"{count:,} image(s) have no label file, and so no objects"] if count else []

    def _flip_order(self) -> tuple[int, ...] | None:
        return self._flip

    def _annotation_column(self, name: str) -> Column:
        labels = self._labels
        rows = {"boxes": labels.boxes, "labels": labels.classes, "keypoints": labels.keypoints}
        bad, causes = np.array(list(labels.faults), np.int64), list(labels.faults.values())
        column = column_of_lists(rows[name], labels.starts)
        return column.with_bad_samples(bad, causes, np.arange(len(bad)))
