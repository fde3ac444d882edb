"""Has torch's `DataLoader` take its batches from a `Loader`, in scripts that know nothing of us.

Note: the patch

The class is patched in place, and only its `__iter__` is replaced. So a script holds a true
`DataLoader`, however and whenever it imported the name. It can subclass it, set attributes on it,
and hand it to frameworks that take it apart and build another.

Each `iter()` reads the attributes as they are then, and leaves the epoch to a `Loader` with the
same arguments (`stand_in.py`). Where that might not do what torch does, torch's own `__iter__` runs
(`obstacles.py`). Child processes patch themselves as they import torch (`startup/`).
"""

import functools
import os
from collections.abc import Mapping
from typing import Any

from turboloader._util import patches
from turboloader._util.errors import require, warn

_STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


def patch_torch() -> None:
    """Makes every `torch.utils.data.DataLoader` get its batches from a `Loader`.

    It applies to this process and to the Python processes that it starts, whether `DataLoader` was
    imported before or after. Each `DataLoader` also gains the method `stats()`. A second call does
    nothing. `turboloader run train.py` does the same without a change to the script.

    Example:
        ```python
        import turboloader
        from torch.utils.data import DataLoader

        turboloader.patch_torch()
        loader = DataLoader(range(100), batch_size=32, shuffle=True)
        for batch in loader:
            print(batch.shape)
        print(loader.stats())
        ```
    """
    require("torch", "patch_torch")
    loader_class = patches.torch_loader_class()
    os.environ["PYTHONPATH"] = patching_python_path(os.environ)
    if "stats" in vars(loader_class):
        return
    original = loader_class.__iter__

    # The imports are in the functions, since this may run while one of our modules imports torch.
    @functools.wraps(original)
    def iterate(loader: Any) -> Any:
        from turboloader._loader.torch_patch import obstacles, stand_in

        if (obstacle := obstacles.find(loader, original)) is None:
            return stand_in.of(loader).begin_epoch(loader)
        if obstacle.is_slow:
            warn(obstacle.message)
        return original(loader)

    def stats(loader: Any) -> dict[str, Any]:
        """Returns the `stats()` of the `Loader` that makes this loader's batches."""
        from turboloader._loader.torch_patch import obstacles, stand_in

        if (obstacle := obstacles.find(loader, original)) is not None:
            raise RuntimeError(obstacle.message)
        return stand_in.of(loader).stats()

    loader_class.__iter__, loader_class.stats = iterate, stats


def patching_python_path(environment: Mapping[str, str]) -> str:
    """Returns the PYTHONPATH with which a new interpreter patches torch as it imports it."""
    given = environment.get("PYTHONPATH")
    others = [each for each in given.split(os.pathsep) if each != _STARTUP_FOLDER] if given else []
    return os.pathsep.join([_STARTUP_FOLDER, *others])
