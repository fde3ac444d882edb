"""Takes an image and its masks through `Albumentations` together.

Other steps transform each field by itself, and stay aligned by sharing their draws. That would not
do here, since Albumentations may choose a crop by what the mask shows.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from turboloader._batch.options import TransformArgument
from turboloader._fields.base import Geometry
from turboloader._fields.declarations import Fields
from turboloader._fields.image_spec import ImageSpec, MaskSpec
from turboloader._fields.output import Output
from turboloader._util import tensors
from turboloader._util.seeds import derive
from turboloader.transforms._adapters import Albumentations
from turboloader.transforms._base import Compose, Transform
from turboloader.transforms._containers import split_views
from turboloader.transforms._run import adapters, callables, objects
from turboloader.transforms._run.compiled_pipeline import ImagePipeline, MaskPipeline


class JointTransform:
    """Runs `Albumentations` and the steps after it. The core runs those `before` it as usual."""

    def __init__(
        self, pipeline: Compose, at: int, image: int, masks: list[int], output: str
    ) -> None:
        step, after = pipeline.transforms[at], Compose(pipeline.transforms[at + 1 :])
        assert isinstance(step, Albumentations)
        objects.check_stands_alone(after)
        self.before = Compose(pipeline.transforms[:at])
        self._step = step
        self._image = image
        self._masks = masks
        self._has_later_steps = bool(after.transforms)
        self._image_after = ImagePipeline(after, ImageSpec(), output, keeps_size=True)
        self._mask_after = MaskPipeline(after, MaskSpec())

    @classmethod
    def of(
        cls, transform: TransformArgument, fields: Fields, output: str
    ) -> "JointTransform | None":
        """Returns None unless there are masks and one image for such a step to take."""
        geometries = [field._geometry for field in fields.declared]
        images = [n for n, each in enumerate(geometries) if each is Geometry.LEADS] or [0]
        masks = [n for n, each in enumerate(geometries) if each is Geometry.FOLLOWS]
        if (
            not (isinstance(transform, Transform) and masks and len(images) == 1)
            or fields.has_objects
        ):
            return None
        pipeline = Compose([transform])
        has_frames = any(isinstance(getattr(x, "at", None), tuple) for x in fields.declared)
        places = [n for n, x in enumerate(pipeline.transforms) if isinstance(x, Albumentations)]
        if not places or split_views(pipeline):
            return None
        if has_frames:
            raise ValueError("Albumentations cannot take a series of frames together with masks")
        return cls(pipeline, places[0], images[0], masks, output)

    def describe_result(self, outputs: Sequence[Output]) -> None:
        """Tells the image's output, which knows only the steps `before`, what the rest makes."""
        output = outputs[self._image]
        output.needs_process = True
        output.channels_last = self._image_after.channels_last
        output.makes_bfloat16 = self._image_after.makes_bfloat16

    def apply(self, values: Sequence[Any], keys: Sequence[int]) -> list[Any]:
        """Takes the samples of each field, and returns them with image and masks transformed."""
        columns, places = list(map(list, values)), [self._image, *self._masks]
        for row, key in enumerate(keys):
            results = self._transform(key, *(columns[place][row] for place in places))
            for place, result in zip(places, results, strict=True):
                columns[place][row] = result
        return columns

    def _transform(self, key: int, image: Any, *masks: Any) -> list[Any]:
        given = {"mask": masks[0]} if len(masks) == 1 else {"masks": np.stack(masks)}
        with callables.calling(derive(key, "joint")):
            result = adapters.albument(self._step, image=callables.to_hwc(image), **given)
        image = callables.to_chw(result["image"])
        moved = tensors.from_torch([result["mask"]] if len(masks) == 1 else list(result["masks"]))
        moved = [new.astype(old.dtype, copy=False) for new, old in zip(moved, masks, strict=True)]
        if not self._has_later_steps:
            return [image, *moved]
        key = derive(key, "after joint")
        moved = [self._mask_after.run(mask[None], key)[0] for mask in moved]
        return [self._image_after.run(image, key), *moved]
