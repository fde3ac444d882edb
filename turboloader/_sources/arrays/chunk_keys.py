"""How the files of a Zarr array's chunks, or shards, are named."""

import dataclasses
import os

from turboloader import _core
from turboloader._fields.chunking import chunks_under


@dataclasses.dataclass(frozen=True)
class ChunkKeys:
    folder: str
    prefix: str
    separator: str
    extents: tuple[int, ...]  # Of what one file holds.
    metadata: str  # That file's path.

    def native(self) -> _core.ZarrKeys:
        rank = len(self.extents)
        if rank == 0:
            start = self.prefix or "0"
        else:
            start = self.prefix + self.separator if self.prefix else ""
        start_path, metadata_path = map(
            os.fsencode, (os.path.join(self.folder, start), self.metadata)
        )
        return _core.ZarrKeys(start_path, self.separator, rank, metadata_path)

    def refuse_broken_links(self, where: tuple[slice, ...], shape: tuple[int, ...]) -> None:
        """Raises BadSample if there is one under this part of the array. zarr sees fill values."""
        keys = self.native()
        for position in chunks_under(where, shape, self.extents):
            keys.refuse_broken_link(position)
