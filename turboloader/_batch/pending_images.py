"""Batches on a GPU. This module, unlike those beside it, needs neither torch nor CUDA."""

from turboloader import _core
from turboloader._batch.collation import Ragged


class PendingImages:
    """Stands in a batch for the images that the GPU is to make."""

    def __init__(self, job: _core.GpuJob, is_interleaved: bool) -> None:
        self.job = job
        self.is_interleaved = is_interleaved

    def checked(self) -> "PendingImages":
        """Raises what stacking the samples would."""
        if (misfit := self.job.misfit) is None:
            return self
        (row, (dtype, shape)), (first_dtype, (_, *first)) = misfit, self.job.form
        if list(shape) == first:
            raise Ragged(row, f"the type {dtype}", f"the type {first_dtype}")
        found, expected = (
            (x[-1], *x[:-1]) if self.is_interleaved else tuple(x) for x in (shape, first)
        )
        raise Ragged(row, f"shape {found}", f"shape {expected}")
