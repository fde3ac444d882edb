"""Reads the copy of all its nodes' metadata that a Zarr group may hold."""

import functools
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

    def is_array(self, node: str) -> bool:
        names = (f"{node}/{name}".lstrip("/") for name in ("zarr.json", ".zarray"))
        return any("shape" in self._documents.get(name, ()) for name in names)

    def agrees_with(self, key: str, own: bytes | None) -> bool:
        """Compares as text, in which NaN equals itself. Writers add defaults to the copy."""
        copy = self._documents.get(key, {})
        try:
            pairs = [(value, copy.get(name)) for name, value in json.loads(own or "{}").items()]
        except (ValueError, AttributeError, RecursionError):
            return False
        dump = functools.partial(json.dumps, sort_keys=True)
        return bool(pairs) == bool(copy) and all(dump(a) == dump(b) for a, b in pairs)

    def children(self, parent: str) -> list[str]:
        paths = (node.rpartition("/") for node in self.nodes if node)
        return [name for above, _, name in paths if above == parent]
