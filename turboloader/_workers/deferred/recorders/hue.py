"""Records torchvision's turn of the hue, which in Pillow is a slow trip through HSV."""

import sys
from collections.abc import Iterator
from typing import Any

from PIL.Image import Image

from turboloader import _core
from turboloader._workers.deferred.images import derived, pixels_of
from turboloader._workers.deferred.recorders.base import V1, V2, records


def _probe_hue(image: Image) -> Iterator[Image]:
    return (sys.modules[V1].adjust_hue(image, turn) for turn in (-0.5, -0.07, 0, 0.31))


@records(f"{V1}:adjust_hue", probe=_probe_hue)
def _adjust_hue(img: Any, hue_factor: float) -> Any:
    if not (isinstance(hue_factor, int | float) and abs(hue_factor) <= 0.5):
        return NotImplemented
    if getattr(img, "mode", None) != "RGB" or (pixels := pixels_of(img, adopt=True)) is None:
        return NotImplemented
    result = derived(img, pixels, [_core.Adjust(_core.Adjustment.hue, (hue_factor, hue_factor))])
    result.info = {}  # torchvision merges it from bands.
    return result


# torchvision's v2 finds its kernels by the identity of its functions, so those cannot be wrapped.
# Instead its two steps that turn the hue are split around that turn, which v1's function makes.
_HUES = [f"{V1}:adjust_hue", f"{V2}.functional:adjust_hue"]
_FACTORS = {
    "brightness_factor": 1.2,
    "contrast_factor": 0.6,
    "saturation_factor": 1.4,
    "hue_factor": -0.1,
}


def _around_hue(kind: str, step: Any, image: Any, before: Any, hue: float, after: Any) -> Any:
    transform = getattr(sys.modules[V2], kind).transform
    image = transform(step, image, before | {"hue_factor": None})
    return transform(step, sys.modules[V1].adjust_hue(image, hue), after | {"hue_factor": None})


def _probe_jitter(image: Image) -> Iterator[Image]:
    for order in ([3, 1, 0, 2], [2, 0, 3, 1]):
        yield sys.modules[V2].ColorJitter().transform(image, _FACTORS | {"fn_idx": order})


@records(f"{V2}:ColorJitter.transform", probe=_probe_jitter, skips=_HUES)
def _jitter(step: Any, inpt: Any, params: dict[str, Any]) -> Any:
    if not isinstance(inpt, Image) or (hue := params.get("hue_factor")) is None:
        return NotImplemented
    order = [int(each) for each in params["fn_idx"]]
    if order.count(3) != 1:
        return NotImplemented
    at = order.index(3)
    before, after = params | {"fn_idx": order[:at]}, params | {"fn_idx": order[at + 1 :]}
    return _around_hue("ColorJitter", step, inpt, before, hue, after)


def _probe_distort(image: Image) -> Iterator[Image]:
    for early, order in [(True, None), (False, list(range(len(image.mode)))[::-1])]:
        params = _FACTORS | {"contrast_before": early, "channel_permutation": order}
        yield sys.modules[V2].RandomPhotometricDistort().transform(image, params)


@records(f"{V2}:RandomPhotometricDistort.transform", probe=_probe_distort, skips=_HUES)
def _distort(step: Any, inpt: Any, params: dict[str, Any]) -> Any:
    if not isinstance(inpt, Image) or (hue := params.get("hue_factor")) is None:
        return NotImplemented
    late = ["channel_permutation", *([] if params["contrast_before"] else ["contrast_factor"])]
    before = params | dict.fromkeys(late)
    after = dict.fromkeys(params) | {name: params[name] for name in late}
    return _around_hue("RandomPhotometricDistort", step, inpt, before, hue, after)
