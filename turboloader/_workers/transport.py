"""Pickles what a worker has made, so that its large tensors and arrays travel in reused buffers.

torch's own pickling would move each tensor, however small, into a new file in /dev/shm. Here the
pickle only numbers its tensors, and their storages are sent beside it. A large storage has a buffer
to itself and a small one is copied, so a script that keeps the labels does not keep the images.
"""

import collections
import dataclasses
import functools
import io
import math
import pickle
from multiprocessing import reduction
from typing import Any, TypeAlias

import numpy as np
import torch

from turboloader._util import tensors
from turboloader._workers.buffers import Bytes, Handle, Receiver, Sender

_MIN_BUFFER_BYTES = 64 << 10  # Anything smaller is cheaper to copy into the message.
_MAX_PIPE_BYTES = 16 << 10  # A longer message goes into a buffer too, since a pipe holds little.

# A storage is sent whole unless it has this many bytes beyond four times those of its tensors.
_MAX_UNUSED_BYTES = 64 << 10

_PICKLING_HOOKS = "__reduce_ex__", "__getstate__", "__setstate__", "__slots__", "__torch_dispatch__"

# This is the number of a tensor's storage, and then its dtype, offset, shape and strides.
_View: TypeAlias = tuple[int, torch.dtype, int, tuple[int, ...], tuple[int, ...]]


def _as_storage(data: Bytes) -> torch.UntypedStorage:
    storage = torch.from_numpy(data).untyped_storage()
    # Passing a tensor to another process moves its storage, but not the NumPy views of it.
    vars(storage)["turboloader_data"] = data
    return storage


def _as_tensor(storage: torch.UntypedStorage, dtype: torch.dtype, *place: Any) -> torch.Tensor:
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, *place)


def empty(sender: Sender, like: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    """Returns a tensor with the dtype of `like`, which `pack` can send without a copy."""
    size = math.prod(shape) * like.element_size()
    if size < _MIN_BUFFER_BYTES:
        return like.new_empty(shape)
    return like.new_empty(0).set_(_as_storage(sender.allocate(size))).resize_(shape)


def _numbered_tensor(number: int) -> torch.Tensor:
    """Stands for a tensor in the pickle. `_Unpickler` calls a lookup in place of this function."""
    raise pickle.UnpicklingError(f"tensor {number} is not part of this pickle")


def _rebuild_storage(data: torch.Tensor) -> torch.UntypedStorage:
    return data.untyped_storage()


def _rebuild_subclass(data: torch.Tensor, kind: Any, attributes: dict[str, Any]) -> Any:
    tensor = data.as_subclass(kind)
    vars(tensor).update(attributes)
    return tensor


def _rebuild_array(data: torch.Tensor, shape: Any, dtype: Any, order: Any) -> Any:
    return np.ndarray(shape, dtype, data.numpy(), order=order)


@functools.cache
def _pickles_like_tensor(kind: type) -> bool:
    return all(getattr(kind, x, None) is getattr(torch.Tensor, x, None) for x in _PICKLING_HOOKS)


def _is_only_data(tensor: torch.Tensor) -> bool:
    """Returns whether a storage, a view of it and Python attributes are all there is to it."""
    kind: type = type(tensor)
    return (
        _pickles_like_tensor(kind)
        and tensors.is_dense_on_cpu(tensor)
        and not (tensor.requires_grad or tensor.is_conj() or tensor.is_neg())
        and _is_private(tensor.untyped_storage())
    )


def _is_private(storage: torch.UntypedStorage) -> bool:
    """What the script has shared on purpose stays shared, by torch's own means."""
    return storage.device.type == "cpu" and not storage.is_shared()


def _is_large_array(value: Any) -> bool:
    is_large = type(value) is np.ndarray and value.nbytes >= _MIN_BUFFER_BYTES
    return is_large and tensors.is_numeric(value.dtype) and value.dtype.isnative


class _Pickler(reduction.ForkingPickler):
    """Collects the plain tensors, and turns other holders of much data into such tensors."""

    def __init__(self, file: io.BytesIO, sender: Sender) -> None:
        super().__init__(file)
        self.tensors: list[torch.Tensor] = []
        self._sender = sender

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, torch.Tensor) and _is_only_data(value):
            if kind is not torch.Tensor:
                return _rebuild_subclass, (value.as_subclass(torch.Tensor), kind, vars(value))
            self.tensors.append(value)
            return _numbered_tensor, (len(self.tensors) - 1,)
        if kind is torch.UntypedStorage and _is_private(value):  # torch pickles any other tensor.
            return _rebuild_storage, (_as_tensor(value, torch.uint8),)
        if _is_large_array(value):
            data = torch.from_numpy(self._sender.allocate(value.nbytes))
            arguments = data, value.shape, value.dtype, "F" if value.flags.fnc else "C"
            _rebuild_array(*arguments)[...] = value
            return _rebuild_array, arguments
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, found: list[torch.Tensor]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._tensors = found

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._tensors.__getitem__ if found is _numbered_tensor else found


def _storage_key(tensor: torch.Tensor) -> tuple[int, int]:
    storage = tensor.untyped_storage()
    return storage.data_ptr(), storage.nbytes()


def _without_unused_data(found: list[torch.Tensor]) -> list[torch.Tensor]:
    """Copies out small views of large storages, such as rows of a dataset that is in memory."""
    keys = list(map(_storage_key, found))
    used: dict[tuple[int, int], int] = collections.defaultdict(int)
    for key, tensor in zip(keys, found, strict=True):
        used[key] += tensor.nbytes
    return [
        tensor.clone() if key[1] > 4 * used[key] + _MAX_UNUSED_BYTES else tensor
        for key, tensor in zip(keys, found, strict=True)
    ]


def _split(found: list[torch.Tensor]) -> tuple[list[Bytes], list[_View]]:
    """Returns the bytes of each distinct storage, and where each tensor lies in them."""
    numbers: dict[tuple[int, int], int] = {}
    storages: list[Bytes] = []
    views: list[_View] = []
    for tensor in _without_unused_data(found):
        number = numbers.setdefault(_storage_key(tensor), len(numbers))
        if number == len(storages):
            storages.append(_as_tensor(tensor.untyped_storage(), torch.uint8).numpy())
        offset = int(tensor.storage_offset())
        views.append((number, tensor.dtype, offset, tuple(tensor.shape), tensor.stride()))
    return storages, views


@dataclasses.dataclass
class _Packed:
    """Turns back into the original value when torch's queue unpickles it."""

    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, self.arguments


def pack(value: Any, sender: Sender) -> Any:
    """Returns a stand-in for `value` that a worker can put into its queue."""
    pickler = _Pickler(file := io.BytesIO(), sender)
    pickler.dump(value)
    storages, views = _split(pickler.tensors)
    sent = [x.tobytes() if len(x) < _MIN_BUFFER_BYTES else sender.send(x) for x in storages]
    message = pickle.dumps((sent, views, file.getvalue()))
    is_long = len(message) > _MAX_PIPE_BYTES
    carrier = sender.send(np.frombuffer(message, np.uint8)) if is_long else message
    return _Packed((sender.number, carrier, sender.end_batch()))


def _unpack(pool_number: int, carrier: Handle | bytes, dropped: list[int]) -> Any:
    receiver = Receiver.find(pool_number)

    def receive(sent: Handle | bytes) -> Bytes:
        if isinstance(sent, Handle):
            return receiver.receive(sent)
        return np.frombuffer(sent, np.uint8).copy()

    sent, views, pickled = pickle.loads(receive(carrier).data)
    storages = [_as_storage(receive(each)) for each in sent]
    receiver.end_batch(dropped)
    found = [_as_tensor(storages[number], *view) for number, *view in views]
    return _Unpickler(pickled, found).load()
