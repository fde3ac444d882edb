"""Steps that run the transforms of other libraries, with draws that follow the loader's seed."""

from collections.abc import Callable
from typing import Any

from turboloader._fields.image_spec import ImageSpec, MaskSpec
from turboloader.transforms._base import Lambda


class Adapter(Lambda):
    """The base of callables that may move pixels and draw from the global generators.

    Threads cannot share those generators, so a loader runs such a step in processes.
    """

    def _image_spec(self, spec: ImageSpec) -> ImageSpec:
        if spec.conversion is not None:
            raise ValueError(f"{self!r} must come before ToTensor and Normalize")
        return super()._image_spec(spec)

    def __repr__(self) -> str:
        name = getattr(self.lambd, "__name__", type(self.lambd).__name__)
        return f"{type(self).__name__}({name})"


class Pillow(Adapter):
    """Makes a step of a function that expects a PIL image, such as timm's training transform.

    The global generators of torch, NumPy and Python are seeded for each call, so this needs torch,
    and `num_workers` counts processes. As a pipeline's first step it gets JPEGs still undecoded,
    and the core does Pillow's work.

    Args:
        function: It returns a PIL image, an H,W,C array or a C,H,W tensor.

    Example:
        ```python
        import PIL.ImageOps
        from turboloader import transforms as T

        transform = T.Pillow(lambda image: PIL.ImageOps.fit(image, (224, 224))) | T.ToTensor()
        ```
    """

    def __init__(self, function: Callable[[Any], Any]) -> None:
        super().__init__(function)

    def _mask_spec(self, spec: MaskSpec) -> MaskSpec:
        raise ValueError(
            f"{self!r} may move pixels, and a mask cannot follow it; use sample_transform, which "
            "gets both the image and the mask"
        )


class Torchvision(Pillow):
    """Runs a torchvision transform that has no native steps.

    It gets a tensor if the image is not one that Pillow would hold in uint8.
    """


class Albumentations(Adapter):
    """Makes a step of an `albumentations.Compose`. `Mask` fields go through it with their image.

    It is seeded for each sample, in place of any seed of its own, and so are the global generators.
    So this needs torch, and `num_workers` counts processes.

    Args:
        compose: The pipeline. It may end in `ToTensorV2`, but need not.

    Example:
        ```python
        import albumentations as A
        from turboloader import transforms as T

        steps = A.Compose([A.HorizontalFlip(), A.CLAHE()])
        transform = T.RandomResizedCrop(224) | T.Albumentations(steps) | T.ToTensor()
        ```
    """

    def __init__(self, compose: Any) -> None:
        if not (callable(compose) and hasattr(compose, "set_random_state")):
            raise TypeError(
                "Albumentations takes an albumentations.Compose, of version 2.0 or later, "
                f"not {compose!r}"
            )
        if targets := list(getattr(compose, "processors", ())):
            raise ValueError(
                f"this Compose expects {' and '.join(targets)}, but Albumentations gives it only "
                "an image and masks; call it in sample_transform"
            )
        super().__init__(compose)

    def _mask_spec(self, spec: MaskSpec) -> MaskSpec:
        raise ValueError(
            "a mask can follow Albumentations only as a Mask field beside one image, in a pipeline "
            "that has that step once, outside any choice, and no Views; use sample_transform"
        )
