"""`turboloader bench` with more peers, where installed: torchvision v2, and DALI on the CPU."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from turboloader._cli import run
from turboloader._cli.bench import command
from turboloader._cli.bench.contenders import (
    MEAN,
    STD,
    TORCH,
    TURBOLOADER,
    Contender,
    FileDataset,
    Job,
    around_cpu_count,
    data_loader,
)


def build_torchvision_v2(job: Job, workers: int) -> Iterable[Any]:
    """As torchvision advises: its own decoder, and geometry on uint8 tensors."""
    import torch
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    transform = job.steps(v2, [v2.ToDtype(torch.float32, scale=True)])
    dataset = FileDataset(job.files(), lambda path: decode_image(path, mode="RGB"), transform)
    return data_loader(dataset, job, workers)


class Dali:
    """DALI's fused operators. Its batches are viewed in place, not copied into torch."""

    def __init__(self, job: Job, workers: int) -> None:
        from nvidia.dali import Pipeline, fn, types

        self._job = job
        self._pipeline = Pipeline(job.batch_size, num_threads=workers, device_id=None)
        paths, labels = zip(*job.files(), strict=True)
        linear = {"interp_type": types.INTERP_LINEAR, "antialias": True}
        with self._pipeline:
            encoded, label = fn.readers.file(
                files=list(paths),
                labels=list(labels),
                shuffle_after_epoch=True,
                pad_last_batch=True,
            )
            if job.recipe == "train":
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
        for left in range(self._job.samples, 0, -self._job.batch_size):
            images, labels = self._pipeline.run()
            yield range(min(len(images), left)), images, labels


PEERS = [
    Contender("torchvision v2", build_torchvision_v2, ("torch", "torchvision"), around_cpu_count),
    Contender("DALI (CPU)", Dali, ("torch", "nvidia.dali"), around_cpu_count),
]


def main() -> int:
    for peer in PEERS:
        if peer.missing():
            print(f"Leaving out {peer.name}: no {', '.join(peer.missing())}", file=sys.stderr)
    parser = argparse.ArgumentParser(description=__doc__)
    command.configure(parser, [TURBOLOADER, TORCH, *(p for p in PEERS if not p.missing())])
    return run(parser)


if __name__ == "__main__":
    raise SystemExit(main())
