"""Times the transforms of one decoded crop on one core, beside torch's uint8 resize alone.

Run it again with TURBOLOADER_SIMD=scalar for the reference kernels.
"""

import statistics
import timeit
from collections.abc import Callable

import numpy as np
import torch

import turboloader
from turboloader import transforms as T
from turboloader._cli.bench.photos import photo
from turboloader._cli.bench.workload import MEAN, STD
from turboloader._fields.image_spec import ImageSpec
from turboloader.transforms._run.compiled_pipeline import ImagePipeline

WIDTH, HEIGHT = 280, 295  # The mean crop of the training recipe on ImageNet.
PEER = "torch: uint8 resize alone, channels last"


def cases() -> dict[str, Callable[[], object]]:
    crop = np.array(photo(np.random.default_rng(0), WIDTH, HEIGHT))
    tensor = torch.from_numpy(crop).permute(2, 0, 1)[None]

    def ours(pipeline: T.Transform) -> Callable[[], object]:
        """What a worker does for a sample: plan, build the filters, and run."""
        native = ImagePipeline(T.Compose([pipeline]), ImageSpec(3), "torch").head
        return lambda: native.apply(crop, False, 0)

    resize, normalize = T.Resize((224, 224)), T.Normalize(MEAN, STD)
    flipped = resize | T.RandomHorizontalFlip(1)
    return {
        PEER: lambda: torch.nn.functional.interpolate(
            tensor, (224, 224), mode="bilinear", antialias=True
        ),
        "resize": ours(resize),
        "resize, bicubic": ours(T.Resize((224, 224), "bicubic")),
        "crop, normalise": ours(T.CenterCrop(224) | normalize),
        "resize, flip, normalise": ours(flipped | normalize),
        "the same, channels last": ours(flipped | T.ToTensor(channels_last=True) | normalize),
        "the same, float16": ours(flipped | T.ToTensor("float16") | normalize),
        "the same, bfloat16": ours(flipped | T.ToTensor("bfloat16") | normalize),
    }


def main() -> None:
    torch.set_num_threads(1)
    calls = cases()
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(15):  # Alternating, so that the machine's moods hit all alike.
        for name, call in calls.items():
            times[name].append(timeit.timeit(call, number=200) / 200)

    print(f"{WIDTH}x{HEIGHT} to 224x224, {turboloader.build_info()['simd']} kernels")
    for name, seconds in times.items():
        median = statistics.median(seconds)
        print(f"{name:42}{median * 1e6:7.0f} us{statistics.median(times[PEER]) / median:7.2f}x")


if __name__ == "__main__":
    main()
