"""Times one contender once, in a process of its own."""

import contextlib
import importlib
import multiprocessing
import os
import signal
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

from turboloader._cli.bench import process_tree
from turboloader._cli.bench.contenders import Contender
from turboloader._cli.bench.workload import Workload


@dataclass
class Trial:
    """The measurements of one contender's turn.

    Attributes:
        first_batch_seconds: The time to the first batch, from before the loader is built.
        rates: The samples a second in each epoch.
        cpu_seconds_per_sample: The CPU time in the epochs after the first.
        bytes_after_epoch: The memory beyond what the process held after its imports.
        peak_bytes: The most of that memory during one more epoch.
        peak_gpu_bytes: The most GPU memory that torch reserved, with the batches.
    """

    first_batch_seconds: float = 0
    rates: list[float] = field(default_factory=list)
    cpu_seconds_per_sample: float = 0
    bytes_after_epoch: list[int] = field(default_factory=list)
    peak_bytes: int | None = None
    peak_gpu_bytes: int | None = None


def _on_device(field: Any, device: str) -> Any:
    return field.to(device, non_blocking=True) if hasattr(field, "to") else field


def _gpu(workload: Workload) -> Any:
    return None if workload.device is None else importlib.import_module("torch.cuda")


def _run_epoch(loader: Iterable[Any], workload: Workload) -> float:
    """Runs an epoch, and returns the time at which its first batch came."""
    samples, first = 0, 0.0
    for batch in loader:
        if workload.device is not None:
            batch = (
                [_on_device(x, workload.device) for x in batch]
                if isinstance(batch, tuple | list)
                else _on_device(batch, workload.device)
            )
        first = first or time.perf_counter()
        samples += len(batch[0] if isinstance(batch, tuple | list) else batch)
    if gpu := _gpu(workload):
        gpu.synchronize()
    if samples != workload.samples:
        raise ValueError(f"an epoch held {samples} samples, not {workload.samples}")
    return first


def _measure(
    contender: Contender,
    workload: Workload,
    workers: int,
    epochs: int,
    find_peak: bool,
    on_epoch: Callable[[], None],
) -> Trial:
    for module in contender.imports:
        importlib.import_module(module)
    if gpu := _gpu(workload):
        gpu.synchronize()  # This starts CUDA, as a model would have.
    trial = Trial()
    baseline = process_tree.memory_bytes()
    start = time.perf_counter()
    loader = contender.build(workload, workers)
    cpu = 0.0
    for epoch in range(epochs):
        first_batch = _run_epoch(loader, workload)
        trial.rates.append(workload.samples / (time.perf_counter() - start))
        if epoch == 0:
            trial.first_batch_seconds = first_batch - start
        else:
            used = process_tree.cpu_seconds() - cpu
            trial.cpu_seconds_per_sample += used / workload.samples / (epochs - 1)
        trial.bytes_after_epoch.append(process_tree.memory_bytes() - baseline)
        on_epoch()
        cpu, start = process_tree.cpu_seconds(), time.perf_counter()
    if find_peak:
        peak = process_tree.peak_memory_bytes(lambda: _run_epoch(loader, workload))
        trial.peak_bytes = peak - baseline
        on_epoch()
    trial.peak_gpu_bytes = gpu.max_memory_reserved() if gpu else None
    return trial


def _child(
    pipe: Connection, cache: str, arguments: tuple[Contender, Workload, int, int, bool]
) -> None:
    os.environ["TURBOLOADER_CACHE_DIR"] = cache  # It is empty, so the first epoch has no index.
    os.environ["CUDA_CACHE_PATH"] = cache  # NVRTC has a cache of its own.
    os.setpgrp()  # The parent can then end it together with its workers.
    multiprocessing.set_start_method("fork", force=True)  # torch does best with fork.
    warnings.simplefilter("ignore")  # The parent has already warned about the files.
    try:
        pipe.send(_measure(*arguments, on_epoch=lambda: pipe.send(None)))
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {error}")


def run_trial(
    contender: Contender,
    workload: Workload,
    workers: int,
    epochs: int,
    find_peak: bool,
    on_epoch: Callable[[], None],
) -> Trial:
    """Times `epochs` epochs. With `find_peak`, one more is run to sample the memory."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    arguments = (contender, workload, workers, epochs, find_peak)
    cache = tempfile.TemporaryDirectory(prefix="turboloader-bench-")
    process = context.Process(target=_child, args=(sender, cache.name, arguments))
    process.start()
    sender.close()
    try:
        while (message := receiver.recv()) is None:
            on_epoch()
        process.join(10)
    except EOFError:
        message = "its process died, perhaps for lack of memory"
    finally:
        if process.pid is not None and process.is_alive():
            process.kill()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.join()
        receiver.close()
        cache.cleanup()
    if not isinstance(message, Trial):
        raise ChildProcessError(f"{contender.name} failed: {message}")
    return message
