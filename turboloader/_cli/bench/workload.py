"""The work that every contender is given."""

import bisect
import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import turboloader
from turboloader._cli.summary import summarise
from turboloader._fields.declarations import Field, name_of
from turboloader._fields.image import Image
from turboloader._sources.annotated.base import AnnotatedImages
from turboloader._sources.base import Source
from turboloader._sources.media.files import MediaFiles
from turboloader._sources.records.base import RecordSource

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
RECIPES = {
    "train": "RandomResizedCrop(224) | RandomHorizontalFlip() | ToTensor() | Normalize",
    "eval": "Resize(256) | CenterCrop(224) | ToTensor() | Normalize",
}


def default_images(device: str | None) -> int:
    """Returns enough images for an epoch to take much longer than its start."""
    return 3200 if device is None else 25_600


@dataclasses.dataclass(frozen=True)
class Workload:
    """The samples, transforms and batch size that each loader is timed on."""

    dataset: str | list[str]
    format: str
    fields: list[Field]
    options: dict[str, Any]
    samples: int
    paths: list[str]  # These files or stores hold the samples.
    shuffle: Any
    recipe: str
    batch_size: int
    cache_bytes: int = 0  # Only turboloader gets this and `draft`.
    draft: bool = False
    device: str | None = None  # Every contender must deliver its batches there.

    @classmethod
    def plan(
        cls,
        path: str,
        fields: list[str] | None = None,
        options: Mapping[str, Any] | None = None,
        samples: int | None = None,
        recipe: str = "train",
        batch_size: int | None = None,
        device: str | None = None,
    ) -> "Workload":
        summary = summarise(path, fields, options or {})
        if isinstance(summary.source, AnnotatedImages):
            raise ValueError("bench has no recipe for detection; give it the folder of images")
        source, has_images = summary.source, summary.chosen[0].is_image
        is_media = summary.chosen[0].media or isinstance(source, turboloader.LeRobot)
        if is_media and not isinstance(source, MediaFiles):
            raise ValueError("bench takes videos and sounds only as folders of their files")
        if source._format == "video":
            samples, batch_size = samples or 256, batch_size or 4
        if "raw" in summary.options:
            raise ValueError(f"{path} holds no Examples, so there is no usual way to load it")
        count = min(len(source), samples or (default_images(device) if has_images else 50_000))
        dataset: str | list[str] = path
        if isinstance(source, RecordSource):  # The peers can only stream whole files.
            files = bisect.bisect_left(source._shards.starts, count)
            dataset = [file.given for file in source._shards.files[:files]]
            count = source._shards.starts[files]
        workload = cls(
            dataset,
            source._format,
            [field.declaration for field in summary.chosen],
            summary.options,
            count,
            [],
            summary.shuffle,
            recipe,
            batch_size or (64 if has_images and device is None else 256),
            device=device,
        )
        subset = workload._subset_of(source)
        locations = (subset._locate(subset._stored_index(index)) for index in range(count))
        return dataclasses.replace(
            workload, paths=list(dict.fromkeys(each.path for each in locations))
        )

    @property
    def names(self) -> list[str]:
        return [name_of(field) or "" for field in self.fields]

    @property
    def are_images(self) -> list[bool]:
        return [isinstance(field, Image | turboloader.Video) for field in self.fields]

    def source(self) -> Source:
        fields = [
            dataclasses.replace(x, draft=self.draft) if isinstance(x, Image) else x
            for x in self.fields
        ]
        return self._subset_of(turboloader.open(self.dataset, fields, **self.options))

    def _subset_of(self, whole: Source) -> Source:
        """Image files are taken evenly, and other samples from the front."""
        if len(whole) <= self.samples:
            return whole
        if self.format != "images":
            return whole.subset(range(self.samples))
        return whole.subset(np.linspace(0, len(whole) - 1, self.samples).astype(np.int64))

    def files(self) -> list[tuple[str, int]]:
        """Returns the image files as pairs of path and label, for a peer."""
        source = self.source()
        labels = getattr(source, "targets", None) or [0] * len(source)
        return [(source.locate(index), label) for index, label in enumerate(labels)]

    def stored_files(self) -> list[str]:
        walked = (
            os.path.join(top, x)
            for path in self.paths
            for top, _, names in os.walk(path)
            for x in names
        )
        return [*filter(os.path.isfile, self.paths), *walked]

    def steps(self, transforms: Any, to_tensor: Sequence[Any]) -> Any:
        """Builds the recipe's transforms from any module that has torchvision's names."""
        if self.recipe == "train":
            geometry = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
        else:
            geometry = [transforms.Resize(256), transforms.CenterCrop(224)]
        return transforms.Compose([*geometry, *to_tensor, transforms.Normalize(MEAN, STD)])
