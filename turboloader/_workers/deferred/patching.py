"""Wraps functions of Pillow and torchvision while any thread is making a batch.

A function that the script has replaced is left alone, so that its patch takes effect.
"""

import dataclasses
import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from turboloader._util.patches import is_from


class Target(NamedTuple):
    """Names a function or a method, whose module may never be imported."""

    module: str
    owner: str  # This is a class, or empty for a function of the module.
    name: str

    @classmethod
    def parse(cls, text: str) -> "Target":
        """Parses a name such as "PIL.Image:Image.crop"."""
        module, _, path = text.partition(":")
        owner, _, name = path.rpartition(".")
        return cls(module, owner, name)

    def find_owner(self) -> Any:
        module = sys.modules.get(self.module)
        return getattr(module, self.owner, None) if self.owner else module

    def original(self) -> Any:
        """Returns the function or property, unless it is missing or no longer the library's own."""
        found = getattr(self.find_owner(), self.name, None)
        return found if _is_own(found, self.module, self.name) else None


@functools.lru_cache(maxsize=256)
def _is_own_function(function: Any, module: str, name: str) -> bool:
    return is_from(function, module.partition(".")[0]) and function.__code__.co_name == name


def _is_own(found: Any, module: str, name: str) -> bool:
    function = found.fget if isinstance(found, property) else found
    return hasattr(function, "__code__") and _is_own_function(function, module, name)


@dataclasses.dataclass
class Patch:
    """Says how one function is wrapped.

    Attributes:
        wrap: It takes the real function and returns the wrapper.
        skips: The real function would call these, so it stays if the script has patched one.
        is_essential: No image can be deferred without this patch.
    """

    target: Target
    wrap: Callable[[Any], Any]
    skips: tuple[Target, ...] = ()
    is_essential: bool = False

    def __post_init__(self) -> None:
        self.wrap = functools.lru_cache(maxsize=1)(self.wrap)

    def original(self) -> Any:
        return self.target.original() if all(each.original() for each in self.skips) else None


class _Patches:
    def __init__(self) -> None:
        self.table: list[Patch] = []
        self._applied: list[tuple[Any, str, Any, Any]] = []  # Owner, name, wrapper and original.
        self._users = 0
        self._lock = lock = threading.Lock()
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )

    def apply(self) -> bool:
        """Returns whether images can be deferred until the matching call of `release`."""
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._wrap_all()
            return bool(self._applied)

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            while self._applied and not self._users:
                owner, name, wrapper, original = self._applied.pop()
                if getattr(owner, name, None) is wrapper:  # Else the script has patched it since.
                    setattr(owner, name, original)

    def _wrap_all(self) -> None:
        found = [(patch, patch.original()) for patch in self.table]
        if any(patch.is_essential and original is None for patch, original in found):
            return
        for patch, original in found:
            if original is not None:
                owner, wrapper = patch.target.find_owner(), patch.wrap(original)
                self._applied.append((owner, patch.target.name, wrapper, original))
                setattr(owner, patch.target.name, wrapper)


patches = _Patches()


def trying_first(substitute: Callable[..., Any]) -> Callable[[Any], Any]:
    """Wraps a function so that it runs only if the substitute returns `NotImplemented`."""

    def wrap(original: Any) -> Any:
        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            result = substitute(*args, **kwargs)
            return original(*args, **kwargs) if result is NotImplemented else result

        return wrapper

    return wrap
