"""Holds what the deferred images of one batch share, and tells which thread is recording."""

import collections
import contextlib
import functools
import threading
import weakref
from collections.abc import Iterator

from PIL.Image import Image

from turboloader import _core
from turboloader._batch.executor import BatchStats
from turboloader._util import cache_folder


class Session:
    """Lasts while one thread makes one batch."""

    def __init__(self, built_ns: int | None) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self.forced_by: str | None = None  # The first call that needed pixels early.
        self.opens_files = False
        self.has_views = False  # One JPEG has been needed twice, so the next are decoded whole.
        self.new_bytes = 0  # Sources have taken so many since they were last looked through.
        self.probed: object = None  # This recorder is being compared with the real function.
        self._built_ns = built_ns
        self._images: list[weakref.ref[Image]] = []

    @functools.cached_property
    def jpeg_indexes(self) -> _core.DiskCache | None:
        return None if self._built_ns is None else cache_folder.jpeg_index_cache(self._built_ns)

    def track(self, image: Image) -> None:
        self._images.append(weakref.ref(image))

    def living_images(self) -> Iterator[Image]:
        return (image for each in self._images if (image := each()) is not None)

    def report(self, stats: BatchStats) -> None:
        # Nothing says which sample an image belongs to, and a sample may have several.
        stats.counts.update({name: min(n, stats.samples) for name, n in self.counts.items()})
        stats.forced_by, stats.opens_files = self.forced_by, self.opens_files


class _ThisThread(threading.local):
    session: Session | None = None


this_thread = _ThisThread()


@contextlib.contextmanager
def recording_into(session: Session | None) -> Iterator[None]:
    """Has this thread record into the session, or for None leave everything to Pillow."""
    outer, this_thread.session = this_thread.session, session
    try:
        yield
    finally:
        this_thread.session = outer
