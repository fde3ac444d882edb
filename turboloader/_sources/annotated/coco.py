"""The source for images with a COCO annotation file."""

import copy
import errno
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from turboloader import _core
from turboloader._fields.column import Column
from turboloader._fields.declarations import FieldsArgument
from turboloader._fields.label import checked_classes
from turboloader._io import filesystem
from turboloader._io.paths import Path
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources import archives
from turboloader._sources.annotated.base import AnnotatedImages, column_of_lists
from turboloader._sources.arrays.columns import column_in_memory
from turboloader._sources.base import SampleLocation
from turboloader._sources.images.named_files import NamedFiles, named_files
from turboloader._util.errors import bad_file, listed
from turboloader._util.urls import plain

_MAX_CATEGORY_ID = 2**20


class COCO(AnnotatedImages):
    """Reads images with their objects or captions, from an annotation file in COCO's format.

    Images come in the order of their ids. By default a batch is `(images, targets)`, where
    `targets` has a dict of "boxes" and "labels" for each image, as torchvision's detectors take.

    Args:
        images: The folder, URL or zip file that the file names count from. None looks beside the
            annotation file, and where COCO's own download has them.
        annotations: The JSON file, or its URL.
        classes: The names of the categories to keep, in the order of their numbers. It may begin
            with "background". None keeps all, with their ids as labels.
        crowds: Whether to keep the objects that are marked as `iscrowd`.
        exif: Turn each image upright, if it was annotated as its EXIF orientation shows it.
        fields: Any of "image", "boxes", "labels", "iscrowd", "area", "masks", "keypoints",
            "image_id", "size", "captions" and "path", as far as the file has them.
        storage_options: The options that fsspec takes for URLs, such as credentials.
        disk_cache_bytes: How many bytes of remote files may be kept on the local disk.

    Attributes:
        classes: The name of each label. A number that no category has is named "N/A".

    Example:
        ```python
        source = turboloader.COCO("train2017", "instances.json")
        image, target = source[0]
        print(target["boxes"].shape, [source.classes[label] for label in target["labels"]])
        ```
    """

    __module__ = "turboloader"
    _format = "COCO"
    _box_format = "xywh"
    _is_normalized = False

    def __init__(
        self,
        images: Path | None,
        annotations: Path,
        *,
        classes: Sequence[str] | None = None,
        crowds: bool = True,
        exif: bool = False,
        fields: FieldsArgument | None = None,
        storage_options: Mapping[str, Any] | None = None,
        disk_cache_bytes: int = 0,
    ) -> None:
        from turboloader._sources.annotated.coco_file import CocoFile

        self._remote_paths = remote = RemotePaths(storage_options, disk_cache_bytes)
        path, given = (
            None if x is None else remote.path(os.path.expanduser(os.fsdecode(x)))
            for x in (annotations, images)
        )
        if path is None or not filesystem.isfile(path):
            raise filesystem.not_found(str(path), "Expected a file of COCO annotations")
        self._file = file = CocoFile(path)
        self._exif = bool(exif)
        self._has_objects = bool(len(file.objects) or (file.categories and not file.captions))
        if not crowds:
            file.keep(file.objects["iscrowd"] == 0)
        self.classes = self._by_id() if classes is None else self._renumbered(classes)
        self._root = self._find_images(_usual_folders(path) if given is None else [given])
        self.root = plain(self._root)
        super().__init__(fields)

    def _by_id(self) -> list[str]:
        names = {each.id: str(each.name) for each in self._file.categories}
        ids = {*names, *np.unique(self._file.objects["labels"]).tolist()}
        if unfit := [each for each in ids if not 0 <= each < _MAX_CATEGORY_ID]:
            cause = f"the category id {unfit[0]} is no class number; pass classes=[names]"
            raise bad_file(self._file.path, cause)
        return [names.get(each, "N/A") for each in range(max(ids, default=-1) + 1)]

    def _renumbered(self, given: Sequence[str]) -> list[str]:
        file, classes = self._file, list(map(str, checked_classes(given)))
        names = {each.id: str(each.name) for each in file.categories}
        has_background = bool(classes) and re.search("background|^bg$", classes[0], re.IGNORECASE)
        if unknown := [x for x in classes[1 if has_background else 0 :] if x not in names.values()]:
            raise ValueError(
                f"{file.path} has no category named {unknown[0]!r}; it has {listed(names.values())}"
            )
        numbers = {each: classes.index(name) for each, name in names.items() if name in classes}
        file.keep(np.isin(file.objects["labels"], list(numbers)))
        file.objects["labels"] = [numbers[each] for each in file.objects["labels"].tolist()]
        return classes

    def _find_images(self, folders: list[str]) -> str:
        assert self._remote_paths is not None
        names = self._file.file_names
        some = names[:: max(len(names) // 8, 1)]
        for folder in folders:
            is_there = (
                filesystem.is_remote(folder) or os.path.isdir(folder) or archives.split(folder)
            )
            if is_there and named_files(some, folder, None, self._remote_paths).were_found:
                return filesystem.absolute(folder)
        raise FileNotFoundError(
            errno.ENOENT,
            f"The images of {self._file.path}, such as {''.join(names[:1])!r}, are not in",
            plain(folders[0]),
        )

    def _field_names(self) -> list[str]:
        file = self._file
        optional = {
            **dict.fromkeys(["boxes", "labels", "iscrowd", "area"], self._has_objects),
            "masks": file.has_masks,
            "keypoints": file.has_keypoints,
            "captions": bool(file.captions),
        }
        return ["image", *filter(optional.get, optional), "image_id", "size", "path"]

    def _count(self) -> int:
        return len(self._file.image_ids)

    def _images(self) -> NamedFiles:
        assert self._remote_paths is not None
        return named_files(self._file.file_names, self._root, None, self._remote_paths)

    def _locate_annotations(self, index: int) -> SampleLocation:
        file = self._file
        return SampleLocation(file.path, f"image {file.image_ids[index]}, {file.file_names[index]}")

    def _notes(self) -> list[str]:
        file = self._file
        unnamed = sum(self.classes[label] == "N/A" for label in file.objects["labels"].tolist())
        counts = {
            "annotation(s) are left out, since their images are not listed": file.unlisted,
            "object(s) have a category that is not listed": unnamed,
        }
        return [f"{count:,} {what}" for what, count in counts.items() if count]

    def _flip_order(self) -> tuple[int, ...] | None:
        """Returns the order that all categories agree on, if there is one."""
        count = self._file.keypoints.shape[1]
        orders = {_mirrored(x.keypoints, count) for x in self._file.categories if x.keypoints}
        order = orders.pop() if len(orders) == 1 else ()
        return order if sorted(order) == list(range(count)) else None

    def _annotation_column(self, name: str) -> Column:
        file = self._file
        if name == "size":
            return column_in_memory(file.sizes)
        if name == "image_id" and all(isinstance(each, int) for each in file.image_ids):
            return column_in_memory(np.array(file.image_ids, np.int64))
        if name in ("image_id", "captions"):
            values: list[Any] = file.image_ids
            if name == "captions":
                values = [file.captions.get(index, []) for index in range(self._count())]
            indices = _core.FallbackReader(len(values), np.array, is_fallback=False)
            return Column(indices, "objects", make=lambda index: copy.copy(values[index]))
        if name == "masks":
            masks = file.masks
            lacking = np.unique(file.objects["image"][masks.is_missing])
            column = column_of_lists(masks.words, masks.starts[file.starts])
            return column.with_bad_samples(lacking, ["one of its objects has no segmentation"])
        rows = file.keypoints if name == "keypoints" else file.objects[name]
        return column_of_lists(rows, file.starts)


def _mirrored(given: list[str], count: int) -> tuple[int, ...]:
    """Pairs the points whose names differ only in their side, as "l_eye" and "r_eye" do."""
    names = [name.lower() for name in given]
    other = {"left": "right", "right": "left", "l": "r", "r": "l"}
    sides = "left|right|(?<![a-z])[lr](?![a-z])"
    mirrored = (re.sub(sides, lambda side: other[side[0]], name) for name in names)
    order = [names.index(x) if x in names else n for n, x in enumerate(mirrored)]
    return (*order, *range(len(order), count))


def _usual_folders(annotations: str) -> list[str]:
    """Lists where the images may be. Those of annotations/instances_val2017.json are in val2017."""
    folder, name = os.path.split(filesystem.absolute(annotations))
    above, split = os.path.dirname(folder), os.path.splitext(name)[0].rpartition("_")[2]
    below = [split, os.path.join("images", split), "images", "data"]
    return [folder, *(os.path.join(top, each) for top in (folder, above) for each in below), above]
