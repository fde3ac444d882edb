"""A fast data loader for PyTorch that reads your files in place."""

import importlib.util as _importlib_util
import pkgutil as _pkgutil

# Run from a clone, this folder hides the installed package, which has the compiled core.
if _importlib_util.find_spec(f"{__name__}._core") is None:
    __path__ = _pkgutil.extend_path(__path__, __name__)

from turboloader import _core, transforms
from turboloader._errors import DataError
from turboloader._fields import Image, Index
from turboloader._loader import Loader
from turboloader._sources.images import ImageFiles, ImageFolder
from turboloader._sources.opening import open

__all__ = [
    "DataError",
    "Image",
    "ImageFiles",
    "ImageFolder",
    "Index",
    "Loader",
    "build_info",
    "open",
    "transforms",
]

__version__: str = _core.version


def build_info() -> dict[str, object]:
    """The `version`, the `simd` kernels in use, and the native `codecs` with their libraries."""
    return {"version": __version__, "simd": _core.simd, "codecs": dict(_core.codecs)}
