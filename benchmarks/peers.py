"""`turboloader bench` with installed peers: `image_peers.py`, TensorStore, tf.data."""

import argparse
import collections
import functools
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import image_peers
import numpy as np

from turboloader._cli import run
from turboloader._cli.bench import command
from turboloader._cli.bench.contenders import Contender, is_installed
from turboloader._cli.bench.workload import Workload


class TensorStore:
    """One read for each batch and field, with several batches in flight."""

    def __init__(self, workload: Workload, in_flight: int) -> None:
        import tensorstore

        (path,) = workload.paths
        driver = "zarr3" if os.path.exists(f"{path}/zarr.json") else "zarr"
        specs = (
            {
                "driver": driver,
                "kvstore": f"file://{os.path.abspath(path)}/{name}/",
                "recheck_cached_data": False,
            }
            for name in workload.names
        )
        # This holds the shards' indexes and the labels, as our cache does, and few tiles.
        context = tensorstore.Context({"cache_pool": {"total_bytes_limit": 2**22}})
        self._arrays = [tensorstore.open(spec, context=context).result() for spec in specs]
        self._workload = workload
        self._in_flight = in_flight

    def __iter__(self) -> Iterator[Any]:
        order = np.random.default_rng().permutation(self._workload.samples)
        pending: collections.deque[list[Any]] = collections.deque()
        for start in range(0, len(order), self._workload.batch_size):
            rows = order[start : start + self._workload.batch_size]
            pending.append([array[rows].read() for array in self._arrays])
            if len(pending) > self._in_flight:
                yield [each.result() for each in pending.popleft()]
        for reads in pending:
            yield [each.result() for each in reads]


def build_tf_data(workload: Workload, calls: int) -> Iterable[Any]:
    """Batches are parsed whole, which is tf.data's fastest way."""
    import tensorflow as tf

    sample = workload.source()[0]
    features = {
        name: tf.io.FixedLenFeature(np.shape(value), tf.as_dtype(value.dtype))
        for name, value in zip(workload.names, sample, strict=True)
    }

    def parse(records: Any) -> tuple[Any, ...]:
        parsed = tf.io.parse_example(records, features)
        return tuple(parsed[name] for name in workload.names)

    records = tf.data.TFRecordDataset(workload.paths, buffer_size=2**22).shuffle(1024)
    batches = records.batch(workload.batch_size).map(parse, calls)
    options = tf.data.Options()
    options.autotune.enabled = False  # An epoch cannot end while its thread sleeps.
    return batches.prefetch(8).with_options(options)


def reads_in_flight(cpus: int) -> list[int]:
    return [1, 2, 4, 8]


def parallel_calls(cpus: int) -> list[int]:
    return sorted({1, cpus, 2 * cpus})


PEERS = {
    "images": image_peers.IN_PLACE,
    "Zarr": [Contender("TensorStore", TensorStore, ("tensorstore",), reads_in_flight)],
    "TFRecord": [Contender("tf.data", build_tf_data, ("tensorflow",), parallel_calls)],
}


def installed_peers(folder: str, workload: Workload) -> list[Contender]:
    if workload.format != "images" and any(workload.are_images):
        return []
    peers = PEERS.get(workload.format, [])
    for peer in peers:
        if peer.missing():
            print(f"Leaving out {peer.name}: no {', '.join(peer.missing())}", file=sys.stderr)
    installed = [peer for peer in peers if not peer.missing()]
    if workload.format == "images" and is_installed("ffcv"):
        installed += [image_peers.ffcv(workload, mode, folder) for mode in ("jpg", "raw")]
    return installed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    with tempfile.TemporaryDirectory() as for_converted_data:
        command.configure(parser, functools.partial(installed_peers, for_converted_data))
        return run(parser)


if __name__ == "__main__":
    raise SystemExit(main())
