"""Runs the steps of a pipeline for sounds, and the callables between them."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from turboloader import _core
from turboloader._util import tensors
from turboloader._util.seeds import derive
from turboloader.transforms._base import Compose, Lambda, Transform
from turboloader.transforms._sound import SoundStep


class SoundPipeline:
    """The core runs `head` as it loads a sample. Calling the pipeline runs what comes after."""

    def __init__(self, transform: Transform | Callable[..., Any] | None, output: str) -> None:
        self._steps = Compose([] if transform is None else [transform]).transforms
        if others := [x for x in self._steps if not isinstance(x, SoundStep | Lambda)]:
            raise ValueError(
                f"{others[0]!r} takes images, and no sounds; give each field its own steps, with "
                "transform={name: steps}, and use a function for other work on sounds"
            )
        self._output = output
        self._segments: list[list[_core.SoundStep] | Lambda] = []
        for is_callable, steps in itertools.groupby(self._steps, lambda x: isinstance(x, Lambda)):
            own: list[Any] = list(steps)
            self._segments += own if is_callable else [[n for x in own if (n := x._native())]]
        first = self._segments[0] if self._segments else None
        self.head = first if isinstance(first, list) else []
        del self._segments[: isinstance(first, list)]
        self.needs_python = bool(self._segments)

    def check_rate(self, rate: int | None, name: str) -> None:
        """A step that assumed another rate than a file has would silently shift each frequency."""
        for step in itertools.takewhile(lambda x: isinstance(x, SoundStep), self._steps):
            if isinstance(step, SoundStep) and (rates := step._rates()):
                if rates[0] != rate:
                    found = f"is at {rate} Hz" if rate else "has the rate of each file"
                    raise ValueError(
                        f"{step!r} expects {rates[0]} Hz, but the sound {found}; make them agree, "
                        f"as with Audio({name!r}, rate={rates[0]})"
                    )
                rate = rates[1]

    def __call__(self, signal: Any, key: int) -> Any:
        for number, segment in enumerate(self._segments):
            if isinstance(segment, Lambda):
                signal = segment.lambd(tensors.to_output(signal, self._output))
            else:
                signal = _core.transform_sound(
                    segment, _floats(signal), derive(key, "sound", number)
                )
        return tensors.to_numpy(signal) if tensors.is_tensor(signal) else signal

    def run(self, signal: Any, key: int) -> Any:
        return self(_core.transform_sound(self.head, _floats(signal), key), key)


def _floats(signal: Any) -> Any:
    values = tensors.to_numpy(signal) if tensors.is_tensor(signal) else np.asarray(signal)
    if values.dtype.kind != "f":
        raise TypeError(f"a sound must be an array or a tensor of floats, not of {values.dtype}")
    return values
