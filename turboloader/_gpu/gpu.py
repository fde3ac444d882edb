"""Holds our stream and our kernels on one GPU. torch owns the stream and all memory."""

import concurrent.futures
import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch


class Gpu:
    def __init__(self, index: int) -> None:
        self.device = torch.device("cuda", index)
        # torch keeps freed memory apart by stream, so all loaders share this one.
        self._stream: Any = torch.cuda.Stream(index)  # type: ignore[no-untyped-call]
        self._files: dict[str, Any] = {}
        self._kernels: dict[str, Any] = {}

    @contextlib.contextmanager
    def on_our_stream(self) -> Iterator[None]:
        """Sends torch's work to our stream within the block."""
        # The stream's context alone would also touch the current GPU, and start CUDA on it.
        with torch.cuda.device(self.device), torch.cuda.stream(self._stream):
            yield

    def record_event(self) -> Any:
        """Records an event on the current stream. Waiting for it takes no CPU."""
        event: Any = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]
        event.record(torch.cuda.current_stream(self.device))
        return event

    def share(self, tensors: Iterable[torch.Tensor], ready: Any) -> None:
        """Makes tensors from our stream safe to read, and to free, on the current stream."""
        stream = torch.cuda.current_stream(self.device)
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
        self, file: str, name: str, blocks: int, threads: int, *arguments: np.generic
    ) -> None:
        """Launches a kernel on our stream. Arguments need NumPy's types, which have a size."""
        core = self._core
        if name not in self._kernels:
            self._kernels[name] = self._files[file].get_kernel(name)
        shape = core.LaunchConfig(grid=blocks, block=threads)
        core.launch(self._own_stream, shape, self._kernels[name], *arguments)

    @functools.cached_property
    def _core(self) -> Any:
        import cuda.core

        return cuda.core

    @functools.cached_property
    def _own_stream(self) -> Any:
        return self._core.Stream.from_handle(self._stream.cuda_stream)


_by_index = functools.cache(Gpu)


def gpu_of(device: torch.device) -> Gpu:
    """Returns the GPU of a device, which is the current one if the device has no index."""
    return _by_index(torch.cuda.current_device() if device.index is None else device.index)
