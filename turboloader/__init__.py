"""A fast data loader for PyTorch that reads your files in place."""

import importlib.util as _importlib_util
import pkgutil as _pkgutil

# In a clone, this folder hides the installed package, which has the compiled core.
if _importlib_util.find_spec(f"{__name__}._core") is None:
    __path__ = _pkgutil.extend_path(__path__, __name__)

from turboloader import _core, transforms
from turboloader._fields.array import Array
from turboloader._fields.audio import Audio
from turboloader._fields.boxes import Boxes
from turboloader._fields.image import Image
from turboloader._fields.index import Index
from turboloader._fields.keypoints import Keypoints
from turboloader._fields.label import Label
from turboloader._fields.mask import Mask
from turboloader._fields.padding_flags import Padding
from turboloader._fields.stack import Stack
from turboloader._fields.video import Video
from turboloader._loader.loader import Loader
from turboloader._loader.torch_patch import patch_torch
from turboloader._sources.annotated.coco import COCO
from turboloader._sources.annotated.yolo import YOLO
from turboloader._sources.arrays.hdf5.source import HDF5
from turboloader._sources.arrays.source import Arrays, Raw
from turboloader._sources.arrays.zarr.source import Zarr
from turboloader._sources.base import Source
from turboloader._sources.byte_ranges import ByteRanges
from turboloader._sources.combine.mix import Mix
from turboloader._sources.combine.patches import Patches
from turboloader._sources.combine.steps import Steps
from turboloader._sources.combine.windows import Windows
from turboloader._sources.images.source import ImageFiles, ImageFolder
from turboloader._sources.media.frames import Frames
from turboloader._sources.media.lerobot import LeRobot
from turboloader._sources.opening import open
from turboloader._sources.records.tfrecord import TFRecord
from turboloader._sources.records.webdataset import WebDataset
from turboloader._sources.tables.source import Table
from turboloader._util.errors import DataError

__all__ = [
    "COCO",
    "HDF5",
    "YOLO",
    "Array",
    "Arrays",
    "Audio",
    "Boxes",
    "ByteRanges",
    "DataError",
    "Frames",
    "Image",
    "ImageFiles",
    "ImageFolder",
    "Index",
    "Keypoints",
    "Label",
    "LeRobot",
    "Loader",
    "Mask",
    "Mix",
    "Padding",
    "Patches",
    "Raw",
    "Source",
    "Stack",
    "Steps",
    "TFRecord",
    "Table",
    "Video",
    "WebDataset",
    "Windows",
    "Zarr",
    "build_info",
    "open",
    "patch_torch",
    "transforms",
]

__version__: str = _core.version


def build_info() -> dict[str, object]:
    """Describes this build of turboloader.

    Returns:
        A dict with the `version`, the `simd` kernels in use, and the native `codecs` with the
        libraries behind them.

    Example:
        ```python
        has_webp = "webp" in turboloader.build_info()["codecs"]
        ```
    """
    return {"version": __version__, "simd": _core.simd, "codecs": dict(_core.codecs)}
