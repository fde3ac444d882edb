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
from collections.abc import Iterator

from turboloader._batch.executor import BatchStats
from turboloader._batch.options import LoaderOptions
from turboloader._workers.deferred import loading, recorders  # noqa: F401
from turboloader._workers.deferred.images import make_ordinary
from turboloader._workers.deferred.patching import patches
from turboloader._workers.deferred.session import Session, recording_into


@contextlib.contextmanager
def deferring(options: LoaderOptions, stats: BatchStats) -> Iterator[None]:
    """Defers the images of this thread within the block, and adds what happened to `stats`."""
    if not options.defers_images:
        yield
        return
    session = Session(options.built_ns)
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
