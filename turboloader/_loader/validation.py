"""Reads every sample of a source only to find the bad ones, for the command line."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from turboloader._batch.options import LoaderOptions, TransformArgument
from turboloader._fields.declarations import FieldsArgument
from turboloader._loader.choice import native_executor
from turboloader._sampling.rank_shard import RankShard
from turboloader._sampling.ranks import ALONE
from turboloader._sampling.schedule import ShardSchedule
from turboloader._sampling.state import IteratorState
from turboloader._sources.base import Source
from turboloader._util.errors import DataError


class CheckedBatch(NamedTuple):
    samples: int
    indexed_samples: int  # This many were in the JPEG index already.
    errors: list[DataError]
    loaded: dict[int, Any]  # These are the good samples by their indices, if they are wanted.


class Validation:
    """Decodes the samples in order. It never stacks them, so they may differ in shape."""

    def __init__(
        self,
        source: Source,
        batch_size: int,
        fields: FieldsArgument,
        transform: TransformArgument,
        max_sample_bytes: int,
    ) -> None:
        options = LoaderOptions(
            batch_size,
            fields=fields,
            transform=transform,
            collate_fn=list,
            on_error="skip",
            max_sample_bytes=max_sample_bytes,
        )
        self.executor = native_executor(source, options)
        self._batch_size = batch_size

    def batches(self, keeps_samples: bool = False) -> Iterator[CheckedBatch]:
        size = len(self.executor.batch_options.source)
        everything = RankShard(size, shuffle=False, key=0, earlier=(), rank=ALONE, tail="exact")
        start = IteratorState(epoch=0).continued_on(world_size=1)
        schedule = ShardSchedule(start, 0, everything, self._batch_size, drop_last=False)
        workers = self.executor.start(schedule)
        try:
            while not schedule.ends_after(0):
                result = workers.wait(lambda: None)
                result.raise_if_failed()
                indices, loaded = result.indices, {}
                if keeps_samples and len(indices):
                    samples = self.executor.batch_plan.finish(
                        result.take_outputs(), indices, result
                    )
                    loaded = dict(zip(indices.tolist(), samples, strict=True))
                yield CheckedBatch(
                    len(schedule.current().indices),
                    result.costs.counts["indexed_samples"],
                    list(map(self.executor.batch_plan.error, result.faults)),
                    loaded,
                )
                schedule.advance()
        finally:
            workers.stop()
