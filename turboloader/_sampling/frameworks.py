"""Does for a `Loader` what Lightning and Accelerate do only for torch's `DataLoader`."""

import functools
import inspect
import sys
from typing import Any

from turboloader._sampling import ranks

_LIGHTNING = ("lightning.pytorch.", "pytorch_lightning.")


def calling_module() -> str:
    """Returns the name of the module that called this function's caller."""
    frame = inspect.currentframe()
    for _ in range(2):
        frame = frame and frame.f_back
    return "" if frame is None else str(frame.f_globals.get("__name__"))


def accelerate_ranks() -> int:
    """Returns the number of processes of the script's `Accelerator`, or 0 if it has none."""
    state = sys.modules.get("accelerate.state")
    return int(state.PartialState().num_processes) if state and state.is_initialized() else 0


def sharding_framework(caller: str, is_prepared: bool, is_iterable: bool) -> str | None:
    """Names the framework that would shard a `DataLoader` that `caller` iterates over."""
    if caller.startswith(_LIGHTNING):
        return "Lightning" if ranks.of_process().world_size > 1 and not is_iterable else None
    return "Accelerate" if is_prepared and accelerate_ranks() > 1 else None


def is_preparing(caller: str) -> bool:
    """Says whether `Accelerator.prepare` is asking if something is a `DataLoader`."""
    return caller == "accelerate.accelerator"


def refuse_rebuilding(caller: str, has_own_work: bool) -> None:
    """Raises if Accelerate is copying a loader into a `DataLoader` that would not do the same."""
    if caller != "accelerate.data_loader":
        return
    accumulates = sys.modules["accelerate.state"].GradientState().num_steps > 1
    if has_own_work or accumulates or accelerate_ranks() > 1:
        raise TypeError(
            "Accelerate would replace this Loader by a DataLoader that does not do the same. To "
            "resume, use accelerator.register_for_checkpointing(loader), or write "
            "itertools.islice(loader, n, None) in place of skip_first_batches(loader, n)"
        )


@functools.cache
def _status_class() -> Any:
    from accelerate.data_loader import DataLoaderStateMixin

    return type("LoaderStatus", (DataLoaderStateMixin,), {})


def begin_accelerate_epoch(unpadded_size: int) -> Any:
    """Tells Accelerate that an epoch begins, and how much of its last batches to keep.

    Set `end_of_dataloader` on the result with the last batch, and call its `end()` after that.
    `accumulate` then steps at the end of the epoch, and `gather_for_metrics` trims the padding.
    """
    status = _status_class()()
    status.gradient_state = sys.modules["accelerate.state"].GradientState()
    status.begin()
    status.remainder = unpadded_size
    return status
