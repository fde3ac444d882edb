"""Defers Pillow's work while a user's dataset makes a batch, so that the core can do it.

Note: deferred images

A deferred image is one of Pillow's own objects, with its true class, mode, size and `info`, but
without pixels. In their place it holds `Pixels`, which say how to make them: a JPEG's bytes or an
array, and the core's steps since then (`pixels.py`).

For the length of a batch, some of Pillow's functions are wrapped (`patching.py`). A *recorder*
(`recorders/`) does a function's job by adding a step. It leaves any call that it does not know to
the real function, which then asks for the attribute `im`. At that moment the core makes the pixels,
and the image is an ordinary one from then on (`loading.py`). So an unknown call costs only time.

An image that is still alive at the end of the batch is made ordinary before the wrappers go.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from turboloader._batch.executor import BatchStats
from turboloader._batch.options import LoaderOptions
from turboloader._workers.deferred import loading, recorders  # noqa: F401
from turboloader._workers.deferred.images import make_ordinary
from turboloader._workers.deferred.patching import patches
from turboloader._workers.deferred.session import Session, recording_into

# The wrappers cost a few percent of a batch, or of a sample, that takes this many seconds.
_QUICK_BATCH, _QUICK_SAMPLE = 0.002, 0.0005


class Deferral:
    """Defers the images in the batches of one loader, in one process."""

    def __init__(self, options: LoaderOptions) -> None:
        self._built_ns = options.built_ns
        self._is_on = options.defers_images
        self._is_idle = False  # The last batch was quick, and deferred nothing.

    def run(self, make: Callable[[BatchStats], Any], stats: BatchStats) -> Any:
        """Returns `make(stats)`, and adds to `stats` what was deferred meanwhile."""
        start = time.perf_counter()
        if self._is_idle or not self._is_on:
            batch = make(stats)
        else:
            with deferring(Session(self._built_ns), stats):
                batch = make(stats)
        was_quick = time.perf_counter() - start < max(_QUICK_BATCH, _QUICK_SAMPLE * stats.samples)
        self._is_idle = was_quick and not stats.counts["deferred_samples"]
        return batch


@contextlib.contextmanager
def deferring(session: Session, stats: BatchStats) -> Iterator[None]:
    """Defers the images of this thread within the block."""
    is_possible = patches.apply()
    try:
        with recording_into(session if is_possible else None):
            yield
    finally:
        # If Ctrl-C interrupts this, the wrappers stay, as the remaining images need them.
        for image in session.living_images():
            make_ordinary(image)
        patches.release()
        session.report(stats)
