"""The other loaders of image files that `peers.py` races: torchvision v2, DALI, SPDL and FFCV."""

import functools
import os
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import PIL.Image

from turboloader._cli.bench.contenders import Contender, around_cpu_count, data_loader
from turboloader._cli.bench.files import FileDataset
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


class Spdl:
    """SPDL's threads, with its own decoder. FFmpeg crops, resizes and flips as it decodes."""

    def __init__(self, workload: Workload, workers: int) -> None:
        import torch

        self._workload = workload
        self._workers = workers
        self._files = workload.files()
        mean, std = (255 * torch.tensor(each).view(3, 1, 1) for each in (MEAN, STD))
        self._shift, self._scale = -mean / std, 1 / std
        torch.set_num_threads(1)

    def __iter__(self) -> Iterator[Any]:
        from spdl.pipeline import PipelineBuilder

        order = np.random.default_rng().permutation(len(self._files))
        pipeline = (
            PipelineBuilder()
            .add_source(self._files[n] for n in order)
            .aggregate(self._workload.batch_size)
            .pipe(self._load, concurrency=self._workers)
            .add_sink(2)
            .build(num_threads=self._workers)
        )
        with pipeline.auto_stop():
            yield from pipeline

    def _load(self, files: list[tuple[str, int]]) -> tuple[Any, Any]:
        import spdl.io
        import torch

        rng, frames = np.random.default_rng(), []
        for path, _ in files:
            packets = spdl.io.demux_image(path)
            steps = self._geometry(packets.width, packets.height, rng)
            frames.append(spdl.io.decode_packets(packets, filter_desc=f"{steps},format=rgb24"))
        levels = spdl.io.to_torch(spdl.io.convert_frames(frames)).permute(0, 3, 1, 2)
        images = levels.to(torch.float32, memory_format=torch.contiguous_format)
        return images.mul_(self._scale).add_(self._shift), torch.tensor([x for _, x in files])

    def _geometry(self, width: int, height: int, rng: np.random.Generator) -> str:
        across = down = min(width, height) * 224 // 256
        is_training = self._workload.recipe == "train"
        for _ in range(10 if is_training else 0):
            area, ratio = width * height * rng.uniform(0.08, 1), (4 / 3) ** rng.uniform(-1, 1)
            if area * ratio <= width**2 and area / ratio <= height**2:
                across, down = int((area * ratio) ** 0.5), int((area / ratio) ** 0.5)
                break
        x, y, flip = rng.random(3) if is_training else (0.5, 0.5, 1)
        crop = f"crop={across}:{down}:{int(x * (width - across))}:{int(y * (height - down))}"
        return f"{crop}{',hflip' * bool(flip < 0.5)},scale=224:224:flags=bilinear"


def _decoded(path: str) -> Any:
    return PIL.Image.open(path).convert("RGB")


def convert_for_ffcv(workload: Workload, mode: str, folder: str) -> str:
    """Writes FFCV's own file, with decoded pixels or with new JPEGs, and says what that cost."""
    from ffcv.fields import IntField, RGBImageField
    from ffcv.writer import DatasetWriter

    path, start = f"{folder}/{mode}.beton", time.perf_counter()
    fields = {"image": RGBImageField(write_mode=mode, jpeg_quality=90), "label": IntField()}
    writer = DatasetWriter(path, fields, page_size=2**26, num_workers=os.cpu_count())
    writer.from_indexed_dataset(FileDataset(workload.files(), _decoded, np.asarray))
    before = sum(os.path.getsize(each) for each, _ in workload.files())
    seconds, after = time.perf_counter() - start, os.path.getsize(path)
    cost = f"converting {before / 1e6:,.0f} MB took {seconds:.1f} s, and made {after / 1e6:,.0f} MB"
    print(f"FFCV ({mode}): {cost}", file=sys.stderr)
    return path


def build_ffcv(path: str, workload: Workload, workers: int) -> Iterable[Any]:
    """Its batches stay channels last, which spares it a pass over them."""
    from ffcv import transforms
    from ffcv.fields import decoders
    from ffcv.loader import Loader, OrderOption

    if workload.recipe == "train":
        geometry = [
            decoders.RandomResizedCropRGBImageDecoder((224, 224)),
            transforms.RandomHorizontalFlip(),
        ]
    else:
        geometry = [decoders.CenterCropRGBImageDecoder((224, 224), 224 / 256)]
    normalize = transforms.NormalizeImage(255 * np.array(MEAN), 255 * np.array(STD), np.float32)
    pipelines = {
        "image": [*geometry, normalize, transforms.ToTensor(), transforms.ToTorchImage()],
        "label": [decoders.IntDecoder(), transforms.ToTensor()],
    }
    return Loader(
        path,
        workload.batch_size,
        workers,
        order=OrderOption.RANDOM,
        pipelines=pipelines,
        drop_last=False,
    )


def up_to_cpu_count(cpus: int) -> list[int]:
    return sorted({max(cpus * 3 // 4, 1), cpus})


def ffcv(workload: Workload, mode: str, folder: str) -> Contender:
    build = functools.partial(build_ffcv, convert_for_ffcv(workload, mode, folder))
    return Contender(f"FFCV ({mode})", build, ("torch", "ffcv"), up_to_cpu_count)


IN_PLACE = [
    Contender("torchvision v2", build_torchvision_v2, ("torch", "torchvision"), around_cpu_count),
    Contender("DALI (CPU)", Dali, ("torch", "nvidia.dali"), around_cpu_count),
    Contender("SPDL", Spdl, ("torch", "spdl.io", "spdl.pipeline"), around_cpu_count),
]
