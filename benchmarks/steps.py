"""Times single steps on one core, beside torchvision v2 on Pillow and on tensors.

Each gets a 224x224 photo in the form that its own decoder gives, and makes a new image of it.
"""

import argparse
import functools
import itertools
import statistics
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import PIL.Image
import torch
from torchvision.transforms import v2

from turboloader import transforms as T
from turboloader._fields.image_spec import ImageSpec
from turboloader.transforms._run import mixing
from turboloader.transforms._run.compiled_pipeline import ImagePipeline

STEPS: list[tuple[str, dict[str, Any]]] = [
    *(("ColorJitter", {name: 0.4}) for name in ("brightness", "contrast", "saturation", "hue")),
    ("ColorJitter", {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "hue": 0.1}),
    ("Grayscale", {}),
    *((f"Random{name}", {"p": 1}) for name in ("Grayscale", "Invert", "Autocontrast", "Equalize")),
    ("RandomSolarize", {"threshold": 128, "p": 1}),
    ("RandomPosterize", {"bits": 4, "p": 1}),
    ("RandomAdjustSharpness", {"sharpness_factor": 2, "p": 1}),
    ("GaussianBlur", {"kernel_size": 3}),
    ("GaussianBlur", {"kernel_size": 23}),
    ("GaussianNoise", {}),
    ("RandomErasing", {"p": 1}),
    *(
        ("RandomRotation", {"degrees": 30, "interpolation": x})
        for x in ("nearest", "bilinear", "bicubic")
    ),
    ("RandomAffine", {"degrees": 30, "translate": (0.1, 0.1), "scale": (0.8, 1.2), "shear": 10}),
    ("RandomPerspective", {"p": 1}),
    ("RandomResize", {"min_size": 128, "max_size": 320}),
    ("Resize", {"size": 160, "interpolation": "lanczos"}),
    ("RandomResizedCrop", {"size": 224}),
    ("RandomCrop", {"size": 224, "padding": 8}),
    ("RandomHorizontalFlip", {"p": 1}),
    ("RandomVerticalFlip", {"p": 1}),
    ("RandAugment", {}),
    ("TrivialAugmentWide", {}),
    ("AutoAugment", {}),
]


def contenders(name: str, arguments: dict[str, Any], image: PIL.Image.Image) -> list[Any]:
    """Ours, as a worker runs it, with planning; Pillow; and tensors in both layouts."""
    pixels, keys = np.array(image), itertools.count()
    native = ImagePipeline(T.Compose([getattr(T, name)(**arguments)]), ImageSpec(3), "numpy").head
    theirs, tensor = getattr(v2, name)(**arguments), torch.from_numpy(pixels).permute(2, 0, 1)
    inputs = (image, tensor, tensor.contiguous())
    return [
        lambda: native.apply(pixels, False, next(keys)),
        *(functools.partial(theirs, each) for each in inputs),
    ]


def mixers(name: str, image: PIL.Image.Image) -> list[Any]:
    """On 64 images of float32."""
    images = v2.functional.to_image(image).as_subclass(torch.Tensor).repeat(64, 1, 1, 1) / 255
    batch, keys = (images, torch.arange(64)), itertools.count()
    ours, theirs = (getattr(t, name)(num_classes=1000) for t in (T, v2))
    return [
        lambda: mixing.apply(ours, batch, next(keys), True, {}),
        None,
        lambda: theirs(batch),
        None,
    ]


def works(call: Callable[[], Any] | None) -> bool:
    try:
        return call is not None and call() is not None
    except (ValueError, NotImplementedError):  # That back end lacks the step.
        return False


def report(title: str, calls: list[Any], number: int) -> None:
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(7):  # Alternating, so that the machine's moods hit all alike.
        for own, call in zip(times, calls, strict=True):
            own.append(timeit.timeit(call, number=number) / number if works(call) else np.inf)
    ours, pillow, *tensors = (statistics.median(each) * 1e6 for each in times)
    cells = "".join(f" {x:,.0f} |" if x < np.inf else " |" for x in (ours, pillow, min(tensors)))
    print(f"| `{title}` |{cells} {min(pillow, *tensors) / ours:.1f}x |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo")
    parser.add_argument("--only", default="", help="steps whose names hold this")
    arguments = parser.parse_args()
    image = v2.CenterCrop(224)(v2.Resize(256)(PIL.Image.open(arguments.photo).convert("RGB")))
    torch.set_num_threads(1)
    print("| Step | turboloader, µs | Pillow | Tensors | Lead |\n|---|--:|--:|--:|--:|")
    for name, given in STEPS:
        if arguments.only in name:
            report(repr(getattr(T, name)(**given)), contenders(name, given, image), 60)
    for name in ("MixUp", "CutMix"):
        if arguments.only in name:
            report(f"{name}()", mixers(name, image), 10)


if __name__ == "__main__":
    main()
