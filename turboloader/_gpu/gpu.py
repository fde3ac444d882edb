"""Holds our streams and our kernels on one GPU. torch owns the streams and all memory."""

import concurrent.futures
import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

STREAMS = 2


class Gpu:
    def __init__(self, index: int) -> None:
        self.device = torch.device("cuda", index)
        self._index = index
        # torch keeps freed memory apart by stream, so all loaders share these.
        self._streams: list[Any] = [torch.cuda.Stream(index) for _ in range(STREAMS)]  # type: ignore[no-untyped-call]
        self._files: dict[str, Any] = {}
        self._kernels: dict[str, Any] = {}

    @contextlib.contextmanager
    def on_our_stream(self, number: int = 0) -> Iterator[Any]:
        """Sends torch's work to one of our streams within the block, and gives that stream."""
        # torch's own context would also touch the current GPU, and start CUDA on it.
        with torch.cuda.device(self._index):
            previous = self.current_stream()
            torch.cuda.set_stream(self._streams[number])
            try:
                yield self._streams[number]
            finally:
                torch.cuda.set_stream(previous)

    def current_stream(self) -> Any:
        return torch.cuda.current_stream(self._index)

    def record_event(self, stream: Any) -> Any:
        """Records an event. Waiting for it takes no CPU."""
        event: Any = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]
        event.record(stream)
        return event

    def share(self, tensors: Iterable[torch.Tensor], ready: Any, stream: Any) -> None:
        """Makes tensors from our streams safe to read, and to free, on another."""
        stream.wait_event(ready)
        for tensor in tensors:
            tensor.record_stream(stream)

    def load(self, files: set[str]) -> None:
        if not (missing := list(files - self._files.keys())):
            return
        from turboloader._gpu.compiler import is_ptx, machine_code, target_for

        target = target_for(*torch.cuda.get_device_capability(self.device))
        compile_one = functools.partial(machine_code, architecture=target)
        kind = self._core.ObjectCode
        load = kind.from_ptx if is_ptx(target) else kind.from_cubin
        with concurrent.futures.ThreadPoolExecutor(len(missing)) as threads:
            for name, code in zip(missing, threads.map(compile_one, missing), strict=True):
                self._files[name] = load(code)

    def launch(
        self, stream: int, file: str, name: str, blocks: int, threads: int, *arguments: np.generic
    ) -> None:
        """Launches a kernel on one of our streams. Arguments need NumPy's sized types."""
        core = self._core
        if name not in self._kernels:
            self._kernels[name] = self._files[file].get_kernel(name)
        shape = core.LaunchConfig(grid=blocks, block=threads)
        core.launch(self._core_streams[stream], shape, self._kernels[name], *arguments)

    @functools.cached_property
    def _core(self) -> Any:
        import cuda.core

        return cuda.core

    @functools.cached_property
    def _core_streams(self) -> list[Any]:
        return [self._core.Stream.from_handle(each.cuda_stream) for each in self._streams]


_by_index = functools.cache(Gpu)


def gpu_of(device: torch.device) -> Gpu:
    """Returns the GPU of a device, which is the current one if the device has no index."""
    return _by_index(torch.cuda.current_device() if device.index is None else device.index)
