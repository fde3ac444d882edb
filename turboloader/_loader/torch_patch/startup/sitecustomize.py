"""Calls `patch_torch` once a program has imported torch. Python runs it if it is on PYTHONPATH.

Until then nothing else is imported, since scripts set variables such as OMP_NUM_THREADS first.
Other Python installations inherit PYTHONPATH too, so this file must run in any of them.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any


class TorchFinder:
    """Has the other finders locate torch, and adds the patch to the end of its import."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch":
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in others)
        spec: Any = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            del spec.loader.exec_module
            execute(module)
            sys.meta_path.remove(self)
            patch()

        spec.loader.exec_module = execute_and_patch
        return spec


def patch() -> None:
    is_installed = importlib.util.find_spec("turboloader") is not None
    package = importlib.import_module("turboloader") if is_installed else None
    if package is not None and hasattr(package, "patch_torch"):  # PyPI has a namesake.
        package.patch_torch()
    else:
        message = f"turboloader is not installed for {sys.executable}, so DataLoader is not patched"
        importlib.import_module("warnings").warn(message, stacklevel=1)


def run_hidden_sitecustomize() -> None:
    """Takes this folder off the path, and runs the module that Python would have found instead."""
    sys.path.remove(os.path.dirname(__file__))
    spec: Any = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec is not None:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, TorchFinder())
    run_hidden_sitecustomize()
    if "torch" in sys.modules and any(isinstance(each, TorchFinder) for each in sys.meta_path):
        patch()  # A .pth file imported it before this one ran.
