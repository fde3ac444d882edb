"""Reads the copy of all its nodes' metadata that a Zarr group may hold."""

import json
from collections.abc import Callable
from typing import Any


class Consolidated:
    def __init__(self, key: str, documents: dict[str, Any]) -> None:
        self.key = key  # This names the file that holds it.
        self.nodes = {name.rpartition("/")[0] for name in documents}
        self._documents = documents

    @classmethod
    def find(cls, read: Callable[[str], bytes | None]) -> "Consolidated | None":
        """Returns None unless the group whose files `read` gives has such a copy, undamaged."""
        try:
            if (text := read("zarr.json")) is None:
                return cls(".zmetadata", dict(json.loads(read(".zmetadata") or "")["metadata"]))
            root = json.loads(text)
            below = root.pop("consolidated_metadata")["metadata"]
            documents = {f"{node}/zarr.json": each for node, each in below.items()}
            return cls("zarr.json", {"zarr.json": root, **documents})
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return None

    def read(self, key: str) -> bytes | None:
        return json.dumps(self._documents[key]).encode() if key in self._documents else None

    def shape_in(self, key: str) -> object:
        return None if key.endswith(".zattrs") else shape_of(self.read(key))

    def children(self, parent: str) -> list[str]:
        paths = (node.rpartition("/") for node in self.nodes if node)
        return [name for above, _, name in paths if above == parent]


def shape_of(metadata: bytes | None) -> object:
    """Returns the shape in an array's metadata, and None for anything else."""
    try:
        return json.loads(metadata or "")["shape"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
