"""`turboloader bench` with more peers, where installed: v2, DALI, TensorStore, tf.data."""

import argparse
import collections
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from turboloader._cli import run
from turboloader._cli.bench import command
from turboloader._cli.bench.contenders import Contender, FileDataset, around_cpu_count, data_loader
from turboloader._cli.bench.workload import MEAN, STD, Workload


def build_torchvision_v2(workload: Workload, workers: int) -> Iterable[Any]:
    """As torchvision advises: its own decoder, and geometry on uint8 tensors."""
    import torch
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    transform = workload.steps(v2, [v2.ToDtype(torch.float32, scale=True)])
    dataset = FileDataset(workload.files(), lambda path: decode_image(path, mode="RGB"), transform)
    return data_loader(dataset, workload, workers)


class Dali:
    """DALI's fused operators. Its batches are viewed in place, not copied into torch."""

    def __init__(self, workload: Workload, workers: int) -> None:
        from nvidia.dali import Pipeline, fn, types

        self._workload = workload
        self._pipeline = Pipeline(workload.batch_size, num_threads=workers, device_id=None)
        paths, labels = zip(*workload.files(), strict=True)
        linear = {"interp_type": types.INTERP_LINEAR, "antialias": True}
        with self._pipeline:
            encoded, label = fn.readers.file(
                files=list(paths),
                labels=list(labels),
                shuffle_after_epoch=True,
                pad_last_batch=True,
            )
            if workload.recipe == "train":
                image = fn.decoders.image_random_crop(
                    encoded, random_area=[0.08, 1.0], random_aspect_ratio=[3 / 4, 4 / 3]
                )
                image = fn.resize(image, size=[224, 224], **linear)
                mirror = fn.random.coin_flip()
            else:
                image = fn.resize(fn.decoders.image(encoded), resize_shorter=256, **linear)
                mirror = 0
            image = fn.crop_mirror_normalize(
                image,
                crop=[224, 224],
                mirror=mirror,
                mean=[255 * value for value in MEAN],
                std=[255 * value for value in STD],
                output_layout="CHW",
            )
            self._pipeline.set_outputs(image, label)
        self._pipeline.build()

    def __iter__(self) -> Iterator[Any]:
        for left in range(self._workload.samples, 0, -self._workload.batch_size):
            images, labels = self._pipeline.run()
            yield range(min(len(images), left)), images, labels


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
    "images": [
        Contender(
            "torchvision v2", build_torchvision_v2, ("torch", "torchvision"), around_cpu_count
        ),
        Contender("DALI (CPU)", Dali, ("torch", "nvidia.dali"), around_cpu_count),
    ],
    "Zarr": [Contender("TensorStore", TensorStore, ("tensorstore",), reads_in_flight)],
    "TFRecord": [Contender("tf.data", build_tf_data, ("tensorflow",), parallel_calls)],
}


def installed_peers(workload: Workload) -> list[Contender]:
    if workload.format != "images" and any(workload.are_images):
        return []
    peers = PEERS.get(workload.format, [])
    for peer in peers:
        if peer.missing():
            print(f"Leaving out {peer.name}: no {', '.join(peer.missing())}", file=sys.stderr)
    return [peer for peer in peers if not peer.missing()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    command.configure(parser, installed_peers)
    return run(parser)


if __name__ == "__main__":
    raise SystemExit(main())
