"""Lets `turboloader.open` recognise COCO and YOLO datasets."""

import re
from typing import Any

from turboloader._fields.declarations import FieldsArgument
from turboloader._io import filesystem
from turboloader._sources.annotated import yolo_layout
from turboloader._sources.annotated.coco import COCO
from turboloader._sources.annotated.yolo import YOLO

_COCO_START = rb'(\xef\xbb\xbf)?\s*\{\s*"(info|licenses|images|annotations|categories|type)"\s*:'


def open_annotated(path: str, fields: FieldsArgument | None, **options: Any) -> COCO | YOLO | None:
    """Returns None if the path is neither kind of dataset."""
    if filesystem.isdir(path) and not filesystem.is_zarr_folder(path):
        is_yolo = "split" in options or yolo_layout.is_yolo_folder(path)
        return YOLO(path, fields=fields, **options) if is_yolo else None
    if path.lower().endswith(yolo_layout.YAML_SUFFIXES):
        return YOLO(path, fields=fields, **options)
    if path.lower().endswith(".json") and filesystem.isfile(path):
        with filesystem.open(path) as file:
            if re.match(_COCO_START, file.read(512)):
                return COCO(options.pop("root", None), path, fields=fields, **options)
    return None
