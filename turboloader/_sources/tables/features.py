"""Reads what Hugging Face's `datasets` has noted of the columns, in a table's metadata."""

import json
from typing import Any

from turboloader._sources.tables.stored import ColumnPath


def feature_at(schema: Any, path: ColumnPath) -> dict[str, Any]:
    """Returns a column's description, whose "_type" may be "Image" or "ClassLabel"."""
    try:
        found = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        for name in path:
            found = found[name]
            found = found.get("feature", found)  # A list is described by its items.
        return dict(found)
    except (LookupError, TypeError, ValueError):
        return {}


def holds_files(kind: Any) -> bool:
    """Returns whether the type is the struct in which a file is kept as its bytes, or its path."""
    return kind.num_fields == 2 and {kind.field(n).name for n in (0, 1)} == {"bytes", "path"}
