"""A placeholder for images that the GPU has yet to make. It needs neither torch nor CUDA."""

from turboloader import _core
from turboloader._batch.collation import Ragged


class PendingImages:
    """Takes the place of a field's images in a batch, until the transfer to the GPU makes them."""

    def __init__(self, commands: _core.BatchUploads, is_interleaved: bool) -> None:
        self.commands = commands
        self.is_interleaved = is_interleaved

    def checked(self) -> "PendingImages":
        """Returns itself, or raises `Ragged` if the images cannot be stacked."""
        if (misfit := self.commands.misfit) is None:
            return self
        (row, (dtype, shape)), (first_dtype, (_, *first)) = misfit, self.commands.spec
        if list(shape) == first:
            raise Ragged(row, f"the type {dtype}", f"the type {first_dtype}")
        found, expected = (
            (x[-1], *x[:-1]) if self.is_interleaved else tuple(x) for x in (shape, first)
        )
        raise Ragged(row, f"shape {found}", f"shape {expected}")
