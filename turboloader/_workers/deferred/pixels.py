"""Describes an image's pixels by where they come from, and has the core make them."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._workers.deferred.session import Session

Levels: TypeAlias = NDArray[np.uint8]


class Pixels:
    """Stands for pixels that never change, so any number of images can share it.

    They form a tree, with a `Source` at the root and a branch wherever two images were made from
    one. The steps from the root to a leaf run as one pipeline. A node that is needed for a second
    time keeps its array, so that ten views of a blurred photo do not blur it ten times.
    """

    def __init__(self, parent: "Pixels | None", steps: Sequence[Any]) -> None:
        self._parent = parent
        self._steps = steps
        self._array: Levels | None = None
        self._was_needed = False

    @property
    def source(self) -> "Source":
        node = self
        while node._parent is not None:
            node = node._parent
        assert isinstance(node, Source)
        return node

    def interleaved(self) -> Levels:
        """Returns the pixels as H,W,C. The caller must not change them."""
        if self._array is None:
            self._keep_what_is_shared()
        return self._kept()

    def planar(self) -> Levels:
        """Returns the pixels as C,H,W, in an array that is the caller's own."""
        self._keep_what_is_shared()
        return self._run(_core.Layout.planar)

    def replaced_by(self, array: Levels) -> "Pixels":
        """Returns the pixels of an array that the core has made of these."""
        result = Pixels(self, ())
        result._array = array
        self.source.count("deferred_samples")
        return result

    def _keep_what_is_shared(self) -> None:
        node: Pixels | None = self
        while node is not None and node._array is None:
            if node._is_shared():
                node._kept()
                return
            node._was_needed, node = True, node._parent

    def _is_shared(self) -> bool:
        return self._was_needed

    def _kept(self) -> Levels:
        if self._array is None:
            self._array = self._run(_core.Layout.interleaved)
        return self._array

    def _run(self, layout: _core.Layout) -> Levels:
        node, steps = self, []
        while node._array is None and node._parent is not None:
            steps[:0], node = node._steps, node._parent
        pipeline = _pipeline(steps, layout)
        if node._array is None:
            return self.source.decode(pipeline)
        if steps:
            self.source.count("deferred_samples")
        return pipeline.apply(node._array, False, 0)


class Source(Pixels):
    """The pixels of a JPEG that is known to be whole, or of an array."""

    def __init__(self, session: Session, content: bytes | Levels, mode: str) -> None:
        super().__init__(None, ())
        self.session = session
        self.jpeg = content if isinstance(content, bytes) else None
        self._array = None if isinstance(content, bytes) else content
        self._mode = mode
        self._is_converted = False  # The mode is not the file's own.
        self._counted: set[str] = set()

    @classmethod
    def of_jpeg(cls, session: Session, data: bytes, mode: str) -> "Source | None":
        """Returns None unless the file is sound, so that Pillow has the last word on damage."""
        source = cls(session, data, mode)
        try:
            if not _core.index_jpeg(data, session.jpeg_indexes):
                source._kept()  # It is progressive or small, and only decoding it tells.
        except _core.BadSample:
            return None
        return source

    def decoded_as(self, mode: str) -> "Source | None":
        """Returns the same JPEG in the other mode, if it is still to be decoded in its own."""
        if self.jpeg is None or self._array is not None or self._is_converted:
            return None
        converted = Source(self.session, self.jpeg, mode)
        converted._is_converted = True
        return converted

    def decode(self, pipeline: _core.Pipeline) -> Levels:
        assert self.jpeg is not None
        mode, indexes = _core.ColorMode[self._mode], self.session.jpeg_indexes
        array, used_index = _core.transform_jpeg(self.jpeg, mode, pipeline, indexes)
        self.count("deferred_samples")
        if used_index:
            self.count("indexed_samples")
        return array

    def count(self, name: str) -> None:
        if name not in self._counted:
            self._counted.add(name)
            self.session.counts[name] += 1

    def _is_shared(self) -> bool:
        self.session.has_views |= self._was_needed
        return self.session.has_views


def _pipeline(steps: Sequence[Any], layout: _core.Layout) -> _core.Pipeline:
    return _core.Pipeline(steps, _core.FloatType.float32, layout, 0, _core.MaskHandling.none)
