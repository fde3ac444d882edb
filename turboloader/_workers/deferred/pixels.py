"""Describes an image's pixels by where they come from, and has the core make them."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._workers.deferred.session import Session

Levels: TypeAlias = NDArray[np.uint8]
Shape: TypeAlias = tuple[int, int, int]  # H,W,C


class Pixels:
    """Stands for pixels that never change, so any number of images can share it.

    They form a tree, with a `Source` at the root and a branch wherever two images were made from
    one. The steps from the root to a leaf run as one pipeline. A node that is needed for a second
    time keeps its array, so that ten views of a blurred photo do not blur it ten times.
    """

    def __init__(self, parent: "Pixels | None", steps: Sequence[Any], shape: Shape) -> None:
        self.shape = shape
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

    @property
    def is_uncut_jpeg(self) -> bool:
        """Tells whether no crop or resize has spared the decoder any work."""
        source = self.source
        return source.jpeg is not None and sorted(self.shape[:2]) == sorted(source.shape[:2])

    def interleaved(self) -> Levels:
        """Returns the pixels as H,W,C. The caller must not change them."""
        if self._array is None:
            self._keep_what_is_shared()
        return self._kept()

    def write_floats(self, out: NDArray[np.float32]) -> None:
        """Writes the levels, divided by 255, as C,H,W."""
        self._keep_what_is_shared()
        self._run([_core.ToTensor()], _core.Layout.planar, out)

    def replaced_by(self, array: Levels) -> "Pixels":
        """Returns the pixels of an array that the core has made of these."""
        result = Pixels(self, (), self.shape)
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
            self._run([], _core.Layout.interleaved, array := np.empty(self.shape, np.uint8))
            self._array = array
            self.source.session.new_bytes += array.nbytes
        return self._array

    def _run(self, steps: list[Any], layout: _core.Layout, out: NDArray[Any]) -> None:
        node = self
        while node._array is None and node._parent is not None:
            steps[:0], node = node._steps, node._parent
        pipeline = _core.Pipeline(
            steps, _core.FloatType.float32, layout, 0, _core.MaskHandling.none
        )
        if node._array is None:
            self.source.decode(pipeline, out)
        else:
            _core.transform_pixels(node._array, pipeline, out)
        self.source.count("deferred_samples")


class Source(Pixels):
    """The pixels of a JPEG that is known to be whole, or of an array."""

    def __init__(self, session: Session, content: bytes | Levels, shape: Shape) -> None:
        super().__init__(None, (), shape)
        self.session = session
        self.jpeg = content if isinstance(content, bytes) else None
        self._array = None if isinstance(content, bytes) else content
        self._is_converted = False  # The mode is not the file's own.
        self._counted: set[str] = set()
        session.new_bytes += self.held_bytes

    @property
    def held_bytes(self) -> int:
        return len(self.jpeg or b"") + (0 if self._array is None else self._array.nbytes)

    @classmethod
    def of_jpeg(cls, session: Session, data: bytes, shape: Shape) -> "Source | None":
        """Returns None unless the file is sound, so that Pillow has the last word on damage."""
        source = cls(session, data, shape)
        try:
            if not _core.index_jpeg(data, session.jpeg_indexes):
                source._kept()  # It is progressive or small, and only decoding it tells.
        except _core.BadSample:
            return None
        return source

    def decoded_as(self, channels: int) -> "Source | None":
        """Returns the same JPEG in the other mode, if it is still to be decoded in its own."""
        if self.jpeg is None or self._array is not None or self._is_converted:
            return None
        converted = Source(self.session, self.jpeg, (*self.shape[:2], channels))
        converted._is_converted = True
        return converted

    def decode(self, pipeline: _core.Pipeline, out: NDArray[Any]) -> None:
        assert self.jpeg is not None
        mode = _core.ColorMode.RGB if self.shape[2] == 3 else _core.ColorMode.L
        if _core.transform_jpeg(self.jpeg, mode, pipeline, self.session.jpeg_indexes, out):
            self.count("indexed_samples")

    def count(self, name: str) -> None:
        if name not in self._counted:
            self._counted.add(name)
            self.session.counts[name] += 1

    def _is_shared(self) -> bool:
        self.session.has_views |= self._was_needed
        return self.session.has_views
