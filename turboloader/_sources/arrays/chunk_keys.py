"""Names the files that hold a Zarr array's chunks or shards."""

import dataclasses
import os

from turboloader import _core
from turboloader._fields.chunking import chunks_under


@dataclasses.dataclass(frozen=True)
class ChunkKeys:
    folder: str
    prefix: str
    separator: str
    extents: tuple[int, ...]  # This is the shape of what one file holds.
    metadata: str  # This is the path of the array's metadata file.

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
        """Raises BadSample if a chunk in this region is a broken symbolic link.

        zarr would take it for a missing chunk, and give fill values.
        """
        keys = self.native()
        for position in chunks_under(where, shape, self.extents):
            keys.refuse_broken_link(position)
