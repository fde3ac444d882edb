"""Parses a COCO annotation file into arrays.

The file is first split into the texts of its annotations, and those are then parsed one by one. So
they never all exist as Python objects, which would take five times the file's size.
Masks and keypoints are most of a file, and are parsed only if they are asked for.
"""

import codecs
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._io import filesystem
from turboloader._io.filesystem import Snapshot
from turboloader._sources.annotated import coco_masks
from turboloader._sources.annotated.base import starts_of
from turboloader._util.errors import bad_file
from turboloader._util.urls import plain

T = TypeVar("T")

_NO_BOX = (math.nan,) * 4  # It makes the sample bad, since the object would otherwise be lost.


class Category(msgspec.Struct):
    id: int
    name: str | int = ""
    keypoints: list[str] | None = None


class _Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str = ""
    coco_url: str | None = None  # LVIS has this in place of a name.
    height: float | None = None
    width: float | None = None


class _Parts(msgspec.Struct):
    images: list[_Image]
    annotations: list[msgspec.Raw] = []
    categories: list[Category] = []


class _Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | None = None
    bbox: tuple[float, ...] | None = None
    iscrowd: bool | None = False
    area: float | None = None
    caption: str | None = None
    segmentation: msgspec.Raw = msgspec.Raw()
    keypoints: msgspec.Raw = msgspec.Raw()
    segments_info: msgspec.Raw = msgspec.Raw()


class _Shapes(msgspec.Struct, gc=False):
    segmentation: msgspec.Raw = msgspec.Raw(b"null")
    keypoints: msgspec.Raw = msgspec.Raw(b"null")


class _AllShapes(msgspec.Struct):
    annotations: list[_Shapes] = []


_OBJECT = np.dtype(
    [
        ("number", np.int64),  # This is its place in the file.
        ("image", np.int64),
        ("labels", np.int64),
        ("iscrowd", np.int64),
        ("area", np.float32),
        ("boxes", np.float64, 4),
    ]
)


_decode_annotation = msgspec.json.Decoder(_Annotation, strict=False).decode
_decode_keypoints = msgspec.json.Decoder(list[float] | None, strict=False).decode


class CocoFile:
    """Holds the images in the order of their ids, and the objects in the order of their images."""

    def __init__(self, path: str) -> None:
        self.snapshot = Snapshot.of(filesystem.absolute(path))
        self.path = plain(path)
        parts = self._split(_Parts)
        images = sorted(parts.images, key=lambda image: (isinstance(image.id, str), image.id))
        self.categories = parts.categories
        self.image_ids = [image.id for image in images]
        self.file_names = [
            image.file_name or "/".join((image.coco_url or "").split("/")[-2:]) for image in images
        ]
        sides = [(image.height or 0, image.width or 0) for image in images]
        self.sizes = np.array(sides, np.int64).reshape(-1, 2)
        self.captions: dict[int, list[str]] = {}
        self.unlisted = 0  # So many annotations are of images that are not listed.
        self.has_masks = self.has_keypoints = False
        self.objects = self._read_objects(parts.annotations)

    def keep(self, is_wanted: NDArray[np.bool_]) -> None:
        """Leaves out objects. Call it before any of the properties."""
        self.objects = self.objects[is_wanted]

    @functools.cached_property
    def starts(self) -> NDArray[np.int64]:
        """Where each image's objects begin."""
        return starts_of(np.bincount(self.objects["image"], minlength=len(self.image_ids)))

    @functools.cached_property
    def masks(self) -> coco_masks.Segmentations:
        return coco_masks.join(self._reread("segmentation", coco_masks.records_of))

    @functools.cached_property
    def keypoints(self) -> NDArray[np.float32]:
        """Objects with fewer points than others are filled up with invisible ones."""
        given = self._reread("keypoints", _decode_keypoints)
        lists = [np.array(each or (), np.float32) for each in given]
        points = np.zeros((len(lists), max([3, *map(len, lists)])), np.float32)
        for row, values, number in zip(points, lists, self.objects["number"], strict=True):
            if len(values) % 3:
                cause = f"keypoints are x, y and visibility, but there are {len(values)} numbers"
                raise bad_file(self.path, f"annotations[{number}]: {cause}")
            row[: len(values)] = values
        return points.reshape(len(lists), points.shape[1] // 3, 3)

    def _split(self, parts: type[T]) -> T:
        with filesystem.open(self.snapshot.path) as file:
            text = file.read().removeprefix(codecs.BOM_UTF8)
        try:
            return msgspec.json.decode(text, type=parts, strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            hint = "; it holds NaN, which JSON does not allow" if b"NaN" in text else ""
            raise bad_file(self.path, f"expected COCO annotations in JSON: {error}{hint}") from None

    def _parse(
        self,
        texts: Sequence[Any],
        numbers: Iterable[int],
        decode: Callable[[Any], T],
        part: str = "",
    ) -> Iterator[T]:
        for number in numbers:
            try:
                yield decode(texts[number])
            except (msgspec.DecodeError, UnicodeDecodeError, _core.BadSample) as error:
                raise bad_file(self.path, f"annotations[{number}]{part}: {error}") from None

    def _reread(self, name: str, decode: Callable[[Any], T]) -> Iterator[T]:
        self.snapshot.check()
        texts = [getattr(each, name) for each in self._split(_AllShapes).annotations]
        return self._parse(texts, self.objects["number"].tolist(), decode, f".{name}")

    def _read_objects(self, texts: Sequence[Any]) -> NDArray[Any]:
        """Annotations of images that are not listed are left out, as pycocotools leaves them."""
        places = {str(each): n for n, each in enumerate(self.image_ids)}
        if len(places) < len(self.image_ids):
            twice = next(x for n, x in enumerate(self.image_ids) if places[str(x)] != n)
            raise bad_file(self.path, f"several images have the id {twice!r}")
        annotations = self._parse(texts, range(len(texts)), _decode_annotation)
        objects = np.fromiter(self._rows(annotations, places), _OBJECT)
        if texts and not (len(objects) or self.captions):
            raise bad_file(self.path, "no annotation has the image_id of one of the images")
        return objects[np.argsort(objects["image"], kind="stable")]

    def _rows(self, annotations: Iterable[_Annotation], places: dict[str, int]) -> Iterator[Any]:
        for number, each in enumerate(annotations):
            if (image := places.get(str(each.image_id))) is None:
                self.unlisted += 1
                continue
            if each.caption is not None:
                self.captions.setdefault(image, []).append(each.caption)
            if each.category_id is not None:
                self.has_masks |= len(each.segmentation) > len("null")
                self.has_keypoints |= len(each.keypoints) > len("null")
                box = each.bbox if each.bbox and len(each.bbox) == 4 else _NO_BOX
                area = box[2] * box[3] if each.area is None else each.area
                yield number, image, each.category_id, each.iscrowd or 0, area, box
            elif each.caption is None:
                why = "; panoptic files are not read" if each.segments_info else ""
                raise bad_file(self.path, f"annotations[{number}] has no category_id{why}")
