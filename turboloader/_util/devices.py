"""Checks the `device` argument, and says what is missing if a GPU cannot be used."""

import contextlib
import importlib.metadata
import re
from typing import Any

from turboloader._util.errors import require


def is_cuda(device: Any) -> bool:
    return device is not None and device.type == "cuda"


def made_current(device: Any) -> contextlib.AbstractContextManager[Any]:
    """Returns a context in which `device` is the current CUDA device, if it names one."""
    if not is_cuda(device) or device.index is None:
        return contextlib.nullcontext()
    import torch

    return torch.cuda.device(device)


def choose_device(given: Any, output: str) -> Any:
    """Returns the torch.device that the argument names, or None for the CPU."""
    if given is None or (isinstance(given, str) and given == "cpu"):
        return None
    if type(given).__module__.startswith("jax"):
        raise ValueError("a device of JAX's needs output='jax'")
    torch = require("torch", f"device={given!r}")
    try:
        device = torch.device("cuda", given) if type(given) is int else torch.device(given)
    except (RuntimeError, TypeError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"device must be one of torch's, such as 'cuda', not {given!r}") from None
    if device.type == "cpu":
        return None
    if output != "torch":
        raise ValueError(f"NumPy arrays cannot be on {device}; leave out output or device")
    if is_cuda(device):
        check_cuda(torch, device)
    return device


def check_cuda(torch: Any, device: Any) -> None:
    lacks_extra = _version("cuda-core") < (1, 2) or not _version("cuda-bindings")
    major = (torch.version.cuda or "13").partition(".")[0]
    extra = f"the package cuda-core, 1.2 or later (pip install 'cuda-core[cu{major}]==1.2.*')"
    if torch.version.cuda is None:
        missing = f"a build of torch for CUDA, which {torch.__version__} is not"
    elif not torch.cuda.is_available():
        missing = "an NVIDIA GPU, and torch finds none (see nvidia-smi and CUDA_VISIBLE_DEVICES)"
    elif lacks_extra:
        raise ModuleNotFoundError(f"device='{device}' needs {extra}", name="cuda.core")
    elif (device.index or 0) >= (count := torch.cuda.device_count()):
        raise ValueError(f"there is no '{device}': torch finds {count} GPU(s), counted from 0")
    else:
        importlib.import_module("cuda.core")  # This raises if its dependencies do not match.
        return
    also = f"; it also needs {extra}" if lacks_extra else ""
    raise RuntimeError(f"device='{device}' needs {missing}{also}")


def _version(package: str) -> tuple[int, ...]:
    """Returns a package's major and minor version, or an empty tuple if it is not installed."""
    try:
        return tuple(map(int, re.findall(r"\d+", importlib.metadata.version(package))[:2]))
    except importlib.metadata.PackageNotFoundError:
        return ()
