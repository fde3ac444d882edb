"""Finds the boxes and the image that each field of objects goes with."""

from collections.abc import Sequence

from turboloader._fields.array import Array
from turboloader._fields.base import BaseField
from turboloader._fields.box_labels import BoxLabels
from turboloader._fields.boxes import Boxes
from turboloader._fields.image import Image
from turboloader._fields.objects import LinkedField, Links, ObjectField


def link(
    fields: Sequence[BaseField], keys: Sequence[str | None], targets: int, defaults: Links
) -> tuple[BaseField, ...]:
    """Returns the fields, with a `LinkedField` for each that has a row for each object.

    `keys` has each field's key in the batch, and the last `targets` fields are in a dict for each
    sample. `defaults` holds what the source knows about its own annotations.
    """
    all_boxes = [field for field in fields if isinstance(field, Boxes)]
    image = next((x for x in fields if isinstance(x, Image)), defaults.image)
    only_boxes = all_boxes[0] if len(all_boxes) == 1 else None
    listed: dict[int, Boxes] = {}
    for boxes in all_boxes:
        for name in boxes.labels or ():
            listed.update(dict.fromkeys(_places_of(name, boxes, fields, keys), boxes))
    if only_boxes is not None:  # torchvision goes by this key too.
        in_targets = range(len(fields) - targets, len(fields))
        listed.update({n: only_boxes for n in in_targets if keys[n] == "labels"})

    def linked(n: int, field: BaseField) -> BaseField:
        if n in listed and isinstance(field, Array):
            field = BoxLabels(field)
        if not isinstance(field, ObjectField):
            return field
        boxes = field if isinstance(field, Boxes) else listed.get(n, only_boxes)
        if boxes is None and all_boxes:
            raise ValueError(
                f"there are several fields of boxes; name {field.name!r} in the labels of one"
            )
        return LinkedField(field, Links(boxes, image, defaults.sizes, n in listed))

    return tuple(linked(n, field) for n, field in enumerate(fields))


def _places_of(
    name: str, boxes: Boxes, fields: Sequence[BaseField], keys: Sequence[str | None]
) -> list[int]:
    places = [n for n, field in enumerate(fields) if name in (keys[n], field.name)]
    if not places:
        raise ValueError(f"the labels of {boxes.name!r} name {name!r}; add that to fields too")
    for field in (fields[n] for n in places):
        if isinstance(field, Boxes) or not isinstance(field, Array | ObjectField):
            raise ValueError(
                f"{field!r} cannot be among the labels of {boxes.name!r}, which are plain "
                "fields, arrays or keypoints"
            )
    return places
