"""Tells whether a library's functions are still its own, or have been overridden or patched.

The core does the work of some of those functions without calling them, which is right only while
they are the library's. A function's globals tell where it was defined, even if `functools.wraps`
gave it another's name.
"""

import types
from typing import Any, Generic


def is_from(function: Any, *packages: str) -> bool:
    """Returns whether a function or method was defined in one of the packages or modules."""
    module = getattr(getattr(function, "__func__", function), "__globals__", {}).get("__name__")
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def is_original(owner: Any, name: str, package: str) -> bool:
    """Returns whether `owner.name` is the function that the package defined under that name."""
    function = getattr(owner, name, None)
    return is_from(function, package) and function.__code__.co_name == name  # type: ignore[union-attr]


def has_foreign_function(owner: Any, *packages: str) -> bool:
    """Returns whether a class or module holds a function that is from none of the packages."""
    functions = (types.FunctionType, staticmethod, classmethod)
    return any(
        isinstance(value, functions) and not is_from(value, *packages)
        for value in vars(owner).values()
    )


def replaced_method(dataset: Any, package: str) -> str | None:
    """Returns the name of a dataset method that is no longer the package's own, or None."""
    for name in ("__getitem__", "__getitems__", "__len__"):
        if getattr(dataset, name, None) is not None and not is_original(dataset, name, package):
            return name
    return None


def torch_loader_class() -> Any:
    """Finds the real `DataLoader`, even if a script has put `Loader` under all of its names."""
    classes = Generic.__subclasses__()
    wanted = ("torch.utils.data.dataloader", "DataLoader")
    return next(each for each in classes if (each.__module__, each.__qualname__) == wanted)
