"""A placeholder for images that the GPU has yet to make. It needs neither torch nor CUDA."""

from typing import Any

from numpy.typing import NDArray

from turboloader import _core
from turboloader._batch.collation import Ragged


class PendingImages:
    """Takes the place of a field's images in a batch, until the transfer to the GPU makes them."""

    def __init__(
        self, commands: _core.BatchUploads, is_interleaved: bool, pad: NDArray[Any] | None
    ) -> None:
        self.commands = commands
        self.is_interleaved = is_interleaved
        self.pad = pad

    def checked(self) -> "PendingImages":
        """Returns itself, or raises `Ragged` if the images cannot be stacked."""
        specs = [spec for _, spec in self.commands.unequal]
        for row, (dtype, shape) in enumerate(specs):
            first_dtype, first = specs[0]
            if dtype != first_dtype:
                raise Ragged(row, f"the type {dtype}", f"the type {first_dtype}")
            if shape != first:
                found, expected = (
                    (x[-1], *x[:-1]) if self.is_interleaved else x for x in (shape, first)
                )
                raise Ragged(row, f"shape {found}", f"shape {expected}")
        return self
