"""One contender's turn, in a process of its own."""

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
from turboloader._cli.bench.job import Job


@dataclass
class Trial:
    first_batch_seconds: float = 0  # From before the loader is built.
    rates: list[float] = field(default_factory=list)  # Samples a second, for each epoch.
    cpu_seconds_per_sample: float = 0  # In the later epochs.
    # Memory beyond what the process held after its imports.
    bytes_after_epoch: list[int] = field(default_factory=list)
    peak_bytes: int | None = None
    peak_gpu_bytes: int | None = None  # That torch has reserved, batches included.


def _on_device(field: Any, device: str) -> Any:
    return field.to(device, non_blocking=True) if hasattr(field, "to") else field


def _gpu(job: Job) -> Any:
    return None if job.device is None else importlib.import_module("torch.cuda")


def _run_epoch(loader: Iterable[Any], job: Job) -> float:
    """Gives the moment of the first batch."""
    samples, first = 0, 0.0
    for batch in loader:
        if job.device is not None:
            batch = (
                [_on_device(x, job.device) for x in batch]
                if isinstance(batch, tuple | list)
                else _on_device(batch, job.device)
            )
        first = first or time.perf_counter()
        samples += len(batch[0] if isinstance(batch, tuple | list) else batch)
    if gpu := _gpu(job):
        gpu.synchronize()
    if samples != job.samples:
        raise ValueError(f"an epoch held {samples} samples, not {job.samples}")
    return first


def _measure(
    contender: Contender,
    job: Job,
    workers: int,
    epochs: int,
    find_peak: bool,
    on_epoch: Callable[[], None],
) -> Trial:
    for module in contender.imports:
        importlib.import_module(module)
    if gpu := _gpu(job):
        gpu.synchronize()  # This starts CUDA, as a model would have.
    trial = Trial()
    baseline = process_tree.memory_bytes()
    start = time.perf_counter()
    loader = contender.build(job, workers)
    cpu = 0.0
    for epoch in range(epochs):
        first_batch = _run_epoch(loader, job)
        trial.rates.append(job.samples / (time.perf_counter() - start))
        if epoch == 0:
            trial.first_batch_seconds = first_batch - start
        else:
            used = process_tree.cpu_seconds() - cpu
            trial.cpu_seconds_per_sample += used / job.samples / (epochs - 1)
        trial.bytes_after_epoch.append(process_tree.memory_bytes() - baseline)
        on_epoch()
        cpu, start = process_tree.cpu_seconds(), time.perf_counter()
    if find_peak:
        peak = process_tree.peak_memory_bytes(lambda: _run_epoch(loader, job))
        trial.peak_bytes = peak - baseline
        on_epoch()
    trial.peak_gpu_bytes = gpu.max_memory_reserved() if gpu else None
    return trial


def _child(pipe: Connection, cache: str, arguments: tuple[Contender, Job, int, int, bool]) -> None:
    os.environ["TURBOLOADER_CACHE_DIR"] = cache  # An empty one, so that a first epoch is one.
    os.environ["CUDA_CACHE_PATH"] = cache  # NVRTC has a cache of its own.
    os.setpgrp()  # So that the parent can end it together with its workers.
    multiprocessing.set_start_method("fork", force=True)  # torch's quickest and leanest.
    warnings.simplefilter("ignore")  # The parent has said what there is to say of the files.
    try:
        pipe.send(_measure(*arguments, on_epoch=lambda: pipe.send(None)))
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {error}")


def run_trial(
    contender: Contender,
    job: Job,
    workers: int,
    epochs: int,
    find_peak: bool,
    on_epoch: Callable[[], None],
) -> Trial:
    """Times `epochs` epochs. With `find_peak`, one more is run to sample the memory."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    arguments = (contender, job, workers, epochs, find_peak)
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
