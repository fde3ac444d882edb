"""Robot episodes, weather, volumes and token mixtures, each beside its usual loader at its best."""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import science_data as data
from torch.utils.data import DataLoader

from turboloader import (
    HDF5,
    Array,
    Arrays,
    Image,
    Loader,
    Mix,
    Padding,
    Patches,
    Raw,
    Stack,
    Steps,
    TFRecord,
    Windows,
    Zarr,
)
from turboloader import transforms as T
from turboloader._util.cpus import usable_cpus

Pair = tuple[Loader, Any]  # The peer's epochs have as many samples as ours.


def seconds_an_epoch(loader: Any) -> float:
    start, epochs = time.perf_counter(), 0
    while time.perf_counter() - start < 1.5:
        for _ in loader:
            pass
        epochs += 1
    return (time.perf_counter() - start) / epochs


def best_data_loader(dataset: Any, batch_size: int) -> Any:
    def trial(workers: int) -> tuple[float, int, Any]:
        options = {"num_workers": workers, "persistent_workers": True}
        next(iter(loader := DataLoader(dataset, batch_size, True, **options)))
        return seconds_an_epoch(loader), workers, loader

    return min(map(trial, (usable_cpus(), usable_cpus() + 1)))[2]


def robot(path: Path) -> Pair:
    fields = {
        **{name: Image(name, at=[-1, 0], pad="edge") for name in data.CAMERAS},
        "state": Stack(data.STATES, at=[-1, 0], pad="edge", dtype="float32"),
        "actions": Array("actions", "float32", at=range(data.HORIZON), pad="edge"),
        "is_pad": Padding(range(data.HORIZON)),
    }
    steps = Steps(HDF5(path, groups="data/demo_*"), fields=fields)
    crops = dict.fromkeys(data.CAMERAS, T.RandomCrop(data.CROP) | T.ToTensor())
    return Loader(steps, 64, True, transform=crops), best_data_loader(data.Robot(path), 64)


def weather(path: Path) -> Pair:
    variables = [*(Array(name, select=data.LEVELS) for name in data.ALOFT), *data.SURFACE]
    fields = [Stack(variables, keep=2, at=at) for at in ([-1, 0], data.LEAD)]
    steps = Steps(Zarr(path), margin=(1, data.LEAD), fields=fields)
    ours = Loader(steps, 4, True, transform=T.Normalize(data.MEAN, data.STD))
    return ours, best_data_loader(data.Weather(path), 4)


def scans(path: Path) -> Pair:
    fields = {"image": "0", "labels": Array("labels/organs/0", select=0)}
    options = {"around": "labels/organs/0", "flip": (0, 1, 2), "turn": (1, 2), "fields": fields}
    cubes = Patches(Zarr(path / "*.zarr"), [data.SIDE] * 3, data.PER_SCAN, **options)
    ours = Loader(cubes, 4, True, transform={"image": T.Normalize([0], [300])})
    return ours, best_data_loader(data.Scans(path), 4)


def rlds(path: Path) -> Pair:
    fields = [
        Image("steps/image", at=[-1, 0], pad="edge"),
        Array("steps/action", at=range(data.HORIZON), pad="edge"),
    ]
    ours = Loader(Steps(TFRecord(path), fields=fields), 64, True, transform=T.RandomCrop(224))
    return ours, data.rlds_in_tf_data(path, 64)


def tokens(path: Path) -> Pair:
    files = sorted(path.iterdir())
    runs = [Windows(Arrays(x=Raw(file, "uint16")), 1025, stride=1024) for file in files]
    return Loader(Mix(runs, [6, 3, 1], len(runs[0])), 256, True), Loader(runs[0], 256, True)


WORKLOADS: dict[str, tuple[Callable[[Path, Any], None], Callable[[Path], Pair]]] = {
    "robot": (data.write_robot, robot),
    "weather": (data.write_weather, weather),
    "scans": (data.write_scans, scans),
    "rlds": (data.write_rlds, rlds),
    "tokens": (data.write_tokens, tokens),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the data is generated, and kept")
    parser.add_argument("--only", choices=WORKLOADS, nargs="+", default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "This DataLoader will create")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print("| Work | Ours, samples/s | Peer | Lead |")
    for name in arguments.only:
        write, build = WORKLOADS[name]
        if not (path := arguments.folder / name).exists():
            write(path, np.random.default_rng(0))
        pair = build(path)
        samples = sum(getattr(pair[0].dataset, "counts", [len(pair[0].dataset)]))
        times = [list(map(seconds_an_epoch, pair)) for _ in range(arguments.rounds)]
        ours, theirs = (samples / statistics.median(each) for each in zip(*times, strict=True))
        lead = statistics.median(b / a for a, b in times)
        print(f"| {name} | {ours:,.0f} | {theirs:,.0f} | {lead:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
