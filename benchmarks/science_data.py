"""Generates robot episodes, weather and scans, and has their usual datasets."""

import io
import itertools
from pathlib import Path
from typing import Any

import h5py
import numcodecs
import numpy as np
import torch
import zarr
from torch.utils.data import Dataset

from turboloader._cli.bench.photos import distinct_copy, photo

CAMERAS = ["obs/front", "obs/wrist"]
STATES = ["obs/position", "obs/rotation", "obs/gripper"]
HORIZON, CROP = 16, 76

ALOFT, SURFACE = ["geopotential", "temperature", "wind"], ["ground_temperature", "pressure"]
LEVELS, LEAD = [4, 7, 9, 10], 4
CHANNELS = len(ALOFT) * len(LEVELS) + len(SURFACE)
MEAN, STD = np.full(CHANNELS, 250, "f4"), np.full(CHANNELS, 15, "f4")

SIDE, PER_SCAN = 64, 32


def smooth(rng: np.random.Generator, *shape: int) -> Any:
    axes = np.ix_(*(np.linspace(0, rng.uniform(3, 12), extent, dtype="f4") for extent in shape))
    return sum(np.cos(axis + np.float32(rng.uniform(0, 6))) for axis in axes)


def add_array(store: Any, name: str, values: Any, chunks: tuple[int, ...]) -> None:
    """Uses the compressor that zarr 2 and xarray chose by default."""
    store.create_array(name, data=values, chunks=chunks, compressors=numcodecs.Blosc("lz4"))


def write_robot(path: Path, rng: np.random.Generator) -> None:
    with h5py.File(path, "w") as file:
        for number, steps in enumerate(rng.integers(100, 250, 40)):
            for name, width in zip(["actions", *STATES], [7, 3, 4, 2], strict=True):
                file[f"data/demo_{number}/{name}"] = rng.normal(size=(steps, width))
            for name in CAMERAS:
                file[f"data/demo_{number}/{name}"] = rng.integers(0, 256, (steps, 84, 84, 3), "u1")


def write_weather(path: Path, rng: np.random.Generator) -> None:
    store = zarr.open_group(path, zarr_format=2)
    for name in ALOFT + SURFACE:
        row = (13, 240, 121) if name in ALOFT else (240, 121)
        add_array(store, name, 250 + 15 * smooth(rng, 96, *row), (1, *row))


def write_scans(path: Path, rng: np.random.Generator) -> None:
    """Decoded, the scans are twice the size of the loader's cache of chunks."""
    for number, shape in enumerate(rng.integers(160, 260, (20, 3)).tolist()):
        image = (300 * smooth(rng, 1, *shape)).astype("i2") + rng.integers(0, 32, shape, "i2")
        labels = np.zeros_like(image, "u1")
        for label, side in enumerate([36, 8], 1):
            z, y, x = rng.integers(np.subtract(shape, side))
            labels[0, z : z + side, y : y + side, x : x + side] = label
        store = zarr.open_group(path / f"{number}.zarr", zarr_format=2)
        add_array(store, "0", image, (1, 32, 32, 32))
        add_array(store, "labels/organs/0", labels, (1, 32, 32, 32))


def write_rlds(path: Path, rng: np.random.Generator) -> None:
    """The episodes have about 40 steps and frames of 256x256, as those of BridgeData have."""
    import tensorflow as tf

    path.mkdir()
    frames, numbers = [], itertools.count()
    for _ in range(200):
        photo(rng, 256, 256).save(file := io.BytesIO(), "JPEG", quality=95)
        frames.append(file.getvalue())
    for shard in range(8):
        with tf.io.TFRecordWriter(str(path / f"train.tfrecord-{shard:05}-of-00008")) as writer:
            for steps in rng.integers(20, 60, 20):
                example = tf.train.Example()
                features = example.features.feature
                features["steps/is_first"].int64_list.value.extend([1] + [0] * (steps - 1))
                features["steps/action"].float_list.value.extend(rng.normal(size=7 * steps))
                features["steps/image"].bytes_list.value.extend(
                    distinct_copy(frames[n % len(frames)], n)
                    for n in itertools.islice(numbers, steps)
                )
                writer.write(example.SerializeToString())


def write_tokens(path: Path, rng: np.random.Generator) -> None:
    path.mkdir()
    for name in ("web", "code", "books"):
        rng.integers(50_000, size=50_000_000, dtype="u2").tofile(path / f"{name}.bin")


class Robot(Dataset[Any]):
    """Holds all but the frames in memory, as robomimic does."""

    def __init__(self, path: Path) -> None:
        self._path, self._samples = path, []
        self._frames: dict[str, Any] = {}
        with h5py.File(path) as file:
            for episode in file["data"].values():
                states = np.hstack([episode[name][:] for name in STATES], dtype="f4")
                actions = episode["actions"][:].astype("f4")
                self._samples += [(episode.name, t, states, actions) for t in range(len(states))]

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> Any:
        if not self._frames:
            episodes = h5py.File(self._path)["data"].values()
            self._frames = {each.name: [each[name] for name in CAMERAS] for each in episodes}
        episode, t, states, actions = self._samples[index]
        before, planned = max(t - 1, 0), t + np.arange(HORIZON)
        sample = {
            "state": states[[before, t]],
            "actions": actions.take(planned, 0, mode="clip"),
            "is_pad": planned >= len(actions),
        }
        for name, frames in zip(CAMERAS, self._frames[episode], strict=True):
            top, left = np.random.randint(84 - CROP + 1, size=2)
            pair = frames[before : t + 1][[0, -1], top : top + CROP, left : left + CROP]
            sample[name] = torch.from_numpy(pair.transpose(0, 3, 1, 2).copy()).div(255)
        return sample


class Weather(Dataset[Any]):
    def __init__(self, path: Path) -> None:
        self._arrays = [zarr.open_array(path / name, mode="r") for name in ALOFT + SURFACE]

    def __len__(self) -> int:
        return self._arrays[0].shape[0] - 1 - LEAD

    def __getitem__(self, index: int) -> Any:
        times = [index, index + 1, index + 1 + LEAD]
        states = np.hstack(
            [x.oindex[times, LEVELS] if x.ndim == 4 else x[times][:, None] for x in self._arrays]
        )
        states -= MEAN[:, None, None]
        states /= STD[:, None, None]
        return states[:2], states[2]


class Scans(Dataset[Any]):
    def __init__(self, path: Path) -> None:
        self._scans = []
        for store in map(zarr.open_group, sorted(path.iterdir())):
            labels = store["labels/organs/0"]
            voxels = [np.argwhere(labels[0] == label) for label in (1, 2)]
            self._scans.append((store["0"], labels, voxels))

    def __len__(self) -> int:
        return PER_SCAN * len(self._scans)

    def __getitem__(self, index: int) -> Any:
        image, labels, voxels = self._scans[index // PER_SCAN]
        rng = np.random.default_rng(int(torch.randint(2**31, ())))
        last = np.subtract(image.shape[1:], SIDE)
        z, y, x = rng.integers(last + 1)
        if rng.random() < 1 / 3:
            z, y, x = np.clip(rng.choice(voxels[rng.integers(2)]) - SIDE // 2, 0, last)
        flips, turns = [axis for axis in (1, 2, 3) if rng.random() < 0.5], rng.integers(4)
        cubes = (each[:, z : z + SIDE, y : y + SIDE, x : x + SIDE] for each in (image, labels))
        image, labels = (np.rot90(np.flip(each, flips), turns, (2, 3)) for each in cubes)
        return np.divide(image, 300, dtype="f4", order="C"), labels[0].copy()


def rlds_in_tf_data(path: Path, batch_size: int) -> Any:
    """Shuffles within a buffer, before decoding, as the loaders of Octo and OpenVLA do."""
    import tensorflow as tf

    def steps_of(record: Any) -> Any:
        wanted = {"steps/image": tf.string, "steps/action": tf.float32}
        lists = {k: tf.io.FixedLenSequenceFeature([], x, True) for k, x in wanted.items()}
        found = tf.io.parse_single_example(record, lists)
        count = tf.size(found["steps/image"])
        t = tf.range(count)[:, None]
        planned = tf.minimum(t + tf.range(HORIZON), count - 1)
        actions = tf.gather(tf.reshape(found["steps/action"], [-1, 7]), planned)
        return tf.gather(found["steps/image"], tf.maximum(t + tf.range(-1, 1), 0)), actions

    def decode(frames: Any, actions: Any) -> Any:
        pair = [tf.io.decode_jpeg(frames[n], 3, dct_method="INTEGER_ACCURATE") for n in (0, 1)]
        return tf.image.random_crop(tf.stack(pair), [2, 224, 224, 3]), actions

    auto = tf.data.AUTOTUNE
    records = tf.data.TFRecordDataset(sorted(map(str, path.iterdir())), num_parallel_reads=auto)
    steps = records.map(steps_of, auto).unbatch().shuffle(1000)
    return steps.map(decode, auto, deterministic=False).batch(batch_size).prefetch(auto)
