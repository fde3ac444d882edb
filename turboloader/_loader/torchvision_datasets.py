"""Finds the images, labels and transforms in those of torchvision's datasets that we know.

Each function in `_READERS` restates what one class's `__getitem__` does with its public attributes.
It serves for every subclass that keeps that method, as ImageNet, CIFAR100 and FashionMNIST do.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from turboloader._fields.declarations import Field
from turboloader._fields.image import Image
from turboloader._fields.image_spec import ImageSpec
from turboloader._loader.native_dataset import NativeDataset, NotNative
from turboloader._native.targets import Targets
from turboloader._sources.arrays.source import Arrays
from turboloader._sources.base import Source
from turboloader._sources.images.source import ImageFiles
from turboloader._util import patches, tensors
from turboloader.transforms import _torchvision
from turboloader.transforms._base import Compose, Transform

_FOLDER = "torchvision.datasets.folder"


class _Files(NamedTuple):
    paths: list[Any]
    channels: int = 3

    def source(self, labels: NDArray[Any]) -> Source:
        return ImageFiles(self.paths, labels)

    def snapshot(self) -> object:
        return self.paths


class _Pixels(NamedTuple):
    """Images in memory. They are read in place, so a change to their values needs no new source."""

    array: NDArray[np.uint8]
    layout: str

    @property
    def channels(self) -> int:
        return 1 if self.layout == "HW" else 3

    def source(self, labels: NDArray[Any]) -> Source:
        array, layout = self.array, self.layout
        # CIFAR's H,W,C is a view of planes, which are read much faster as what they are.
        if layout == "HWC" and array.strides[3] > array.strides[1]:
            array, layout = np.moveaxis(array, 3, 1), "CHW"
        fields: list[Field] = [Image("image", layout=layout), "label"]
        return Arrays(image=array, label=labels, fields=fields)

    def snapshot(self) -> object:
        return self.array.ctypes.data, self.array.shape, self.array.strides


class _Labels(NamedTuple):
    values: NDArray[Any]
    kind: Any = "python"  # This becomes `Targets.kind`.


class _Attributes:
    """Reads a dataset's attributes, and raises NotNative for one that the core could not follow."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self.name = type(dataset).__name__

    def __getitem__(self, attribute: str) -> Any:
        # A property may have another value for each sample.
        is_property = hasattr(getattr(type(self._dataset), attribute, None), "__set__")
        if is_property or attribute not in vars(self._dataset):
            raise NotNative(f"{self.name} has its own {attribute}")
        return vars(self._dataset)[attribute]

    def pixels(self, layout: str, is_tensor: bool = False) -> _Pixels:
        _check_originals((PIL.Image, "fromarray", "PIL"), (PIL.Image, "frombuffer", "PIL"))
        data = self["data"]
        array = _as_array(data) if tensors.is_tensor(data) == is_tensor else None
        if (
            array is None
            or (array.dtype.name, array.ndim) != ("uint8", 1 + len(layout))
            or (layout != "HW" and array.shape[1 + layout.index("C")] != 3)
            or min(array.strides) < 0  # `Arrays` would copy it, and so miss later changes.
        ):
            raise NotNative(f"the data of {self.name} is not a plain array of uint8 images")
        return _Pixels(array, layout)

    def labels(self, values: Any) -> _Labels:
        if (array := _as_array(values)) is not None and array.ndim:
            return _Labels(array, "torch" if tensors.is_tensor(values) else "numpy")
        types = set(map(type, values)) if isinstance(values, list | tuple) else {object}
        is_numpy = len(types) == 1 and all(issubclass(each, np.number) for each in types)
        # A script that redraws some labels with NumPy leaves a mixture of int and np.int64.
        if is_numpy or types in ({float}, {bool}) or types <= {int, np.int64}:
            array = np.array(values, np.int64 if int in types else None)
            return _Labels(array, "numpy" if is_numpy else "python")
        raise NotNative(f"the labels of {self.name} are not plain numbers")

    def integers(self, labels: NDArray[Any]) -> _Labels:
        """Returns what `int` makes of each label."""
        if labels.ndim != 1 or labels.dtype.kind == "c" or not np.isfinite(labels).all():
            raise NotNative(f"the labels of {self.name} are not plain integers")
        return _Labels(labels.astype(np.int64))


def _as_array(value: Any) -> NDArray[Any] | None:
    if tensors.is_plain_numbers(value):
        value = value.numpy()
    is_plain = type(value) in (np.ndarray, np.memmap) and tensors.is_numeric(value.dtype)
    return np.asarray(value) if is_plain else None


def _check_originals(*called: tuple[Any, str, str]) -> None:
    for owner, function, package in called:
        if not patches.is_original(owner, function, package):
            raise NotNative(f"{owner.__name__}.{function} has been replaced")


def _read_folder(dataset: _Attributes) -> tuple[_Files, _Labels]:
    """The loader must be Pillow's `open(path).convert("RGB")`."""
    loader, folder = dataset["loader"], sys.modules[_FOLDER]
    name = getattr(loader, "__name__", type(loader).__name__)
    is_pillows = sys.modules["torchvision"].get_image_backend() == "PIL"
    known = ("pil_loader", "default_loader") if is_pillows else ("pil_loader",)
    if not (patches.is_from(loader, _FOLDER) and name in known):
        raise NotNative(f"{dataset.name} has its own loader, {name}")
    if name == "default_loader":
        _check_originals((folder, "pil_loader", _FOLDER))
    _check_originals((PIL.Image, "open", "PIL"), (PIL.Image.Image, "convert", "PIL"))
    samples = dataset["samples"]
    labels = dataset.labels([sample[-1] for sample in samples])
    return _Files([path for path, _ in samples]), labels


def _read_cifar(dataset: _Attributes) -> tuple[_Pixels, _Labels]:
    return dataset.pixels("HWC"), dataset.labels(dataset["targets"])


def _read_qmnist(dataset: _Attributes) -> tuple[_Pixels, _Labels]:
    pixels, labels = dataset.pixels("HW", is_tensor=True), dataset.labels(dataset["targets"])
    if dataset["compat"] and labels.values.ndim != 2:
        raise NotNative(f"the targets of {dataset.name} are not rows of numbers")
    return pixels, dataset.integers(labels.values[:, 0]) if dataset["compat"] else labels


_Reader = Callable[[_Attributes], tuple[_Files | _Pixels, _Labels]]


def _with_integers(attribute: str, layout: str, is_tensor: bool = False) -> _Reader:
    """Returns the reader of a class that calls `int` on the items of this attribute."""
    return lambda dataset: (
        dataset.pixels(layout, is_tensor),
        dataset.integers(dataset.labels(dataset[attribute]).values),
    )


_READERS: dict[str, _Reader] = {
    f"{_FOLDER}.DatasetFolder": _read_folder,
    "torchvision.datasets.cifar.CIFAR10": _read_cifar,
    "torchvision.datasets.mnist.MNIST": _with_integers("targets", "HW", is_tensor=True),
    "torchvision.datasets.mnist.QMNIST": _read_qmnist,
    "torchvision.datasets.semeion.SEMEION": _with_integers("labels", "HW"),
    "torchvision.datasets.stl10.STL10": _with_integers("labels", "CHW"),
    "torchvision.datasets.svhn.SVHN": _with_integers("labels", "CHW"),
    "torchvision.datasets.usps.USPS": _with_integers("targets", "HW"),
}


def is_image_folder(dataset: object) -> bool:
    """Says whether this is torchvision's ImageFolder, or a subclass of it."""
    return _FOLDER in sys.modules and isinstance(dataset, sys.modules[_FOLDER].ImageFolder)


def known_class(dataset: Any) -> str | None:
    """Returns the full name of the nearest class of this dataset that we know, if there is one."""
    names = (f"{kind.__module__}.{kind.__name__}" for kind in type(dataset).__mro__)
    name = next((name for name in names if name in _READERS), None)
    if name == f"{_FOLDER}.DatasetFolder" and not is_image_folder(dataset):
        # With a loader of the user's, its files need not be images at all.
        return name if patches.is_from(vars(dataset).get("loader"), _FOLDER) else None
    return name


class Contents:
    """What a dataset of a known class holds at this moment. Building it may raise NotNative."""

    def __init__(self, dataset: Any) -> None:
        attributes = _Attributes(dataset)
        self._images, labels = _READERS[str(known_class(dataset))](attributes)
        if len(labels.values) < len(dataset):
            raise NotNative(f"{attributes.name} has fewer labels than images")
        if not len(dataset):
            raise NotNative
        self._labels = labels.values[: len(dataset)].copy()
        self._targets = Targets(labels.kind, attributes["target_transform"])
        is_folder = tensors.is_exactly(dataset, "ImageFolder", _FOLDER)
        self._is_plain_folder = is_folder and self._targets == Targets()
        self._transform, self._gives_pil = _steps_of(attributes["transform"], self._images.channels)

    def native(self) -> NativeDataset:
        source = self._images.source(self._labels)
        return NativeDataset(
            source, "images", self._transform, self._gives_pil, self._targets, self._is_plain_folder
        )

    def snapshot(self) -> object:
        """Returns a value that differs from an earlier one if `native()` would."""
        labels = self._labels.dtype, self._labels.shape, self._labels.tobytes()
        return self._images.snapshot(), labels, self._targets, self._transform, self._gives_pil


def _steps_of(transform: Any, channels: int) -> tuple[Compose, bool]:
    """Returns our steps for a dataset's transform, and whether that gives PIL images."""
    if transform is None:
        return Compose([]), True
    if isinstance(transform, Transform):
        return Compose([transform]), False
    try:
        steps, kind = _torchvision.translate(transform)
    except _torchvision.Unknown as unknown:
        raise NotNative(_torchvision.no_step_like(unknown)) from None
    try:
        (pipeline := Compose(steps))._image_spec(ImageSpec(channels, "uint8"))
    except ValueError as misfit:  # torchvision may broadcast where we would refuse.
        raise NotNative(*misfit.args) from None
    return pipeline, kind == _torchvision.ImageKind.PIL
