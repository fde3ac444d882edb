"""Converts between NumPy and torch without copying, and imports torch only when it is needed."""

import importlib.util
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader._util import checks
from turboloader._util.nesting import map_leaves

# NumPy lacks bfloat16, so the core hands it over as this type. It never reaches the user.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])


def choose_output(output: str | None) -> str:
    """Returns the name of the output. The default is torch if it is installed.

    For "jax", all the work is done in NumPy, and only the finished batch is converted.
    """
    checks.one_of("output", output, [None, "torch", "numpy", "jax"])
    if output in ("numpy", "jax"):
        return output
    if sys.modules.get("torch") is not None or importlib.util.find_spec("torch") is not None:
        return "torch"
    if output == "torch":
        raise ModuleNotFoundError("output='torch' needs the package torch", name="torch")
    return "numpy"


def is_numeric(dtype: np.dtype[Any]) -> bool:
    """Returns whether the core has this type of number. It lacks long doubles."""
    return dtype.kind in "biufc" and dtype.char not in "gG"


def numeric_dtype(given: Any) -> np.dtype[Any]:
    """Returns the NumPy type for a torch type, or for anything that `np.dtype` accepts."""
    name = str(given).removeprefix("torch.") if type(given).__module__ == "torch" else given
    try:
        if is_numeric(dtype := np.dtype(name)):
            return dtype
    except TypeError:
        pass
    raise TypeError(f"dtype must be a NumPy type of numbers, such as 'float32', not {given!r}")


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_exactly(value: object, name: str, module: str = "torch.utils.data") -> bool:
    """Returns whether the value has exactly this torch class. A subclass may behave differently."""
    return type(value) is getattr(sys.modules.get(module), name, None)


def is_plain_numbers(value: Any) -> bool:
    """Returns whether the value is an ordinary tensor that NumPy can view and the core can read."""
    try:
        return is_exactly(value, "Tensor", "torch") and is_numeric(value.numpy().dtype)
    except (TypeError, RuntimeError):
        return False  # It is on a GPU, is sparse, has a gradient, or has a type that NumPy lacks.


def to_numpy(tensor: Any) -> NDArray[Any]:
    import torch

    tensor = tensor.detach().cpu()
    if tensor.dtype == torch.bfloat16:
        return np.asarray(tensor.view(torch.int16).numpy().view(BFLOAT16))
    return np.asarray(tensor.numpy())


def to_float32(array: NDArray[Any]) -> NDArray[np.float32]:
    if array.dtype == BFLOAT16:
        return (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return array.astype(np.float32)


def to_torch(value: Any) -> Any:
    """Turns a numeric array or NumPy scalar into a tensor, and returns anything else as it is."""
    if not isinstance(value, np.ndarray | np.generic):
        return value
    import torch

    array = np.asarray(value)
    if array.dtype == BFLOAT16:
        return to_torch(array.view(np.int16)).view(torch.bfloat16)
    if not is_numeric(array.dtype):
        return value
    if not array.flags.writeable or any(stride < 0 for stride in array.strides):
        array = array.copy()
    return torch.from_numpy(array)


def batch_to_output(batch: Any, output: str) -> Any:
    """Does what `to_output` does, with a fast path for a plain array from the core."""
    if output == "torch" and type(batch) is np.ndarray and batch.dtype.kind in "biuf":
        import torch

        return torch.from_numpy(batch)
    return to_output(batch, output)


def arrays_to_output(arrays: list[NDArray[Any]], output: str) -> list[Any]:
    """Does the same for many arrays from the core, which must all hold NumPy's own numbers."""
    if output != "torch":
        return arrays
    import torch

    return list(map(torch.from_numpy, arrays))


def to_output(value: Any, output: str) -> Any:
    if output == "numpy":
        return value
    return map_leaves(to_torch if output == "torch" else _with_jax_bfloat16, value)


def _with_jax_bfloat16(value: Any) -> Any:
    if not (isinstance(value, np.ndarray) and value.dtype == BFLOAT16):
        return value
    import jax

    return value.view(jax.dtypes.bfloat16)


def channels_first(images: Any) -> Any:
    """Views an array or a tensor of ...,H,W,C as ...,C,H,W."""
    return images.swapaxes(-1, -3).swapaxes(-1, -2)


def suits_jax(dtype: np.dtype[Any]) -> bool:
    return is_numeric(dtype) or dtype.name == "bfloat16"


def from_torch(value: Any) -> Any:
    return map_leaves(lambda leaf: leaf.numpy(force=True) if is_tensor(leaf) else leaf, value)


def is_plain_on_cpu(value: Any) -> bool:
    """Returns whether the value is an ordinary dense tensor in CPU memory."""
    import torch

    return type(value) is torch.Tensor and is_dense_on_cpu(value)


def is_dense_on_cpu(tensor: Any) -> bool:
    import torch

    is_strided = tensor.layout == torch.strided
    return is_strided and tensor.is_cpu and not (tensor.is_nested or tensor.is_quantized)
