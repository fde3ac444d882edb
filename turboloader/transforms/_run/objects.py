"""Prepares a pipeline for boxes and the other fields that have a row for each object."""

from turboloader._fields.objects import JointSteps
from turboloader.transforms._adapters import Adapter
from turboloader.transforms._base import Compose, Transform, natives
from turboloader.transforms._boxes import (
    ConvertBoundingBoxFormat,
    RandomIoUCrop,
    SanitizeBoundingBoxes,
)
from turboloader.transforms._mosaic import Mosaic, split_mosaic


def holds(pipeline: Transform, *kinds: type) -> bool:
    return any(isinstance(leaf, kinds) for leaf in pipeline._leaves())


def joint_steps(pipeline: Compose, dataset_size: int) -> JointSteps:
    """Returns the native steps. Objects skip callables, as masks do."""
    if (parts := split_mosaic(pipeline)) is None:
        return JointSteps.of(natives(pipeline.transforms))
    before, after = (natives(each.transforms) for each in (parts.before, parts.after))
    return JointSteps.of(before, parts.mosaic._for_dataset(dataset_size), after)


def changes_count(pipeline: Compose) -> bool:
    """Returns whether the pipeline may remove objects or add some."""
    return holds(pipeline, SanitizeBoundingBoxes, Mosaic)


def box_format(pipeline: Compose) -> str:
    """Returns the format in which the pipeline leaves boxes."""
    found = [x for x in pipeline._leaves() if isinstance(x, ConvertBoundingBoxFormat)]
    if found and not any(found[-1] is step for step in pipeline.transforms):
        raise ValueError("ConvertBoundingBoxFormat cannot be left to chance")
    return str(found[-1].format) if found else "xyxy"


def check_can_follow(pipeline: Compose) -> None:
    """Refuses the steps after which boxes and points would not describe the image."""
    for step in pipeline._leaves():
        if isinstance(step, Adapter):
            raise ValueError(
                f"boxes and keypoints cannot follow {step!r}; use the steps of "
                "turboloader.transforms, or sample_transform, which gets the whole sample"
            )
        if getattr(step, "padding_mode", "constant") != "constant":
            raise ValueError(f"{step!r} would repeat objects, so use padding_mode='constant'")


def check_has_boxes(pipeline: Compose, box_fields: int) -> None:
    """Refuses the steps that need boxes, unless the sample has such fields as they need."""
    for step in pipeline._leaves():
        is_crop = isinstance(step, RandomIoUCrop)
        if (is_crop or isinstance(step, SanitizeBoundingBoxes)) and not box_fields:
            raise ValueError(
                f"{type(step).__name__} needs boxes, so it works only in the transform= of a "
                "Loader that has Boxes among its fields"
            )
        if is_crop and box_fields > 1:
            raise ValueError(f"RandomIoUCrop needs one field of Boxes, not {box_fields}")


def check_stands_alone(pipeline: Compose) -> None:
    """Refuses the steps that need more than the one image."""
    check_has_boxes(pipeline, 0)
    if holds(pipeline, Mosaic):
        raise ValueError(
            "Mosaic reads other samples, so it works only in the transform= of a Loader whose "
            "dataset is a source, such as COCO or ImageFolder"
        )
