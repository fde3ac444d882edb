"""Adapts frameworks that cannot take a `Loader` as it is. Each is imported on first use."""

from typing import TYPE_CHECKING, Any

from turboloader._util.errors import require

if TYPE_CHECKING:
    from turboloader.integrations._transformers import Trainer

__all__ = ["Trainer"]


def __getattr__(name: str) -> Any:
    if name != "Trainer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    for package in ("transformers", "accelerate"):
        require(package, "Hugging Face's Trainer")
    from turboloader.integrations._transformers import Trainer

    return Trainer
