"""The recorders, which stand in for functions of Pillow and torchvision. `base.py` says how."""

from turboloader._workers.deferred.recorders import blur, color, geometry, hue, tensors, warps

__all__ = ["blur", "color", "geometry", "hue", "tensors", "warps"]
