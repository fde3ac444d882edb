"""Declares recorders, and lets each work only if it gives the installed library's very bits."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import PIL.Image
from PIL.Image import Image

from turboloader._workers.deferred import images
from turboloader._workers.deferred.patching import Patch, Target, patches, trying_first
from turboloader._workers.deferred.session import Session, recording_into, this_thread

V1, V2 = "torchvision.transforms.functional", "torchvision.transforms.v2"

# A probe calls a function on an image in a few telling ways, and gives the images or tensors.
Probe: TypeAlias = Callable[[Image], Iterable[Any]]


class Recorder:
    """Stands in for a function, with its arguments. It returns `NotImplemented` to decline a call.

    It declines by itself on a thread that is not recording, and if its probe has failed. It also
    leaves an argument of a type that it cannot handle to the real function, to know or to refuse.
    """

    def __init__(self, record: Callable[..., Any], probe: Probe) -> None:
        self.record = record
        self.probe = probe
        self.is_exact: bool | None = None  # The probe runs at the first call.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (session := this_thread.session) is None:
            return NotImplemented
        if session.probed is not self:
            if self.is_exact is None:
                self.is_exact = self.agrees()
            if not self.is_exact:
                return NotImplemented
        try:
            return self.record(*args, **kwargs)
        except TypeError:
            return NotImplemented

    def agrees(self) -> bool:
        """Runs the probe with and without this recorder, while the functions are wrapped."""
        return all(self._agrees_on(mode) for mode in images.MODES)

    def _agrees_on(self, mode: str) -> bool:
        session = Session(built_ns=None)
        session.probed = self
        try:
            with recording_into(None):
                expected = list(map(_contents, self.probe(_noise(mode))))
            with recording_into(session):
                pixels = images.pixels_of(image := _noise(mode), adopt=True)
                assert pixels is not None
                return list(map(_contents, self.probe(images.derived(image, pixels)))) == expected
        except Exception:  # The library is not as we know it.
            return False


RECORDERS: list[Recorder] = []


def _noise(mode: str) -> Image:
    levels = np.random.default_rng(0).bytes(37 * 29 * len(mode))
    image = PIL.Image.frombytes(mode, (37, 29), levels)
    image.info["dpi"] = (72, 72)
    return image


def _contents(result: Any) -> tuple[Any, ...]:
    if isinstance(result, Image):
        return result.mode, result.size, result.info, result.tobytes()
    return type(result), result.shape, result.stride(), result.numpy().tobytes()


def records(
    target: str, probe: Probe, skips: Sequence[str] = ()
) -> Callable[[Callable[..., Any]], Recorder]:
    """Makes a function the recorder of `target`, which is a name such as "PIL.Image:Image.crop".

    `skips` names the public functions that the real one would call and that a script might patch.
    """

    def register(record: Callable[..., Any]) -> Recorder:
        recorder, skipped = Recorder(record, probe), tuple(map(Target.parse, skips))
        patches.table.append(Patch(Target.parse(target), trying_first(recorder), skipped))
        RECORDERS.append(recorder)
        return recorder

    return register
