"""Clips, frames and sound, beside TorchCodec, soundfile, soxr and torchaudio in DataLoader."""

import argparse
import functools
import random
import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import soundfile
import soxr
import torch
import torchaudio
from science import best_data_loader, seconds_an_epoch
from torchcodec.decoders import VideoDecoder
from torchvision.transforms import v2

import turboloader
from turboloader import Audio, Frames, Loader, Video
from turboloader import transforms as T
from turboloader._cli.bench.workload import MEAN, STD

RATE, SECONDS, FRAMES, STRIDE = 16000, 2, 16, 4
MEL = {"sample_rate": RATE, "n_fft": 400, "hop_length": 160, "n_mels": 80}


class Mapped(torch.utils.data.Dataset[Any]):
    def __init__(self, function: Callable[[Any], Any], items: list[Any]) -> None:
        self._function, self._items = function, items

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> Any:
        return self._function(self._items[index])


def files_in(folder: Path, at_least: int = 1) -> list[str]:
    found = sorted(str(path) for path in folder.rglob("*.*"))
    return found * -(-at_least // len(found))


def clips(folder: Path) -> tuple[Loader, Any]:
    geometry = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()])
    mean, std = (255 * torch.tensor(each)[:, None, None] for each in (MEAN, STD))

    def read(path: str) -> Any:
        decoder, span = VideoDecoder(path), STRIDE * (FRAMES - 1) + 1
        first = random.randrange(len(decoder) - span + 1)
        frames = geometry(decoder[first : first + span : STRIDE])
        return frames.contiguous().float().sub_(mean).div_(std)

    recipe = T.RandomResizedCrop(224) | T.RandomHorizontalFlip() | T.Normalize(MEAN, STD)
    source = turboloader.open(paths := files_in(folder, 96), Video("video", FRAMES, STRIDE))
    return Loader(source, 4, True, transform=recipe), best_data_loader(Mapped(read, paths), 4)


def frames(folder: Path) -> tuple[Loader, Any]:
    """The peer keeps its decoders open, as LeRobot does."""
    decoder = functools.cache(lambda path: VideoDecoder(path, seek_mode="approximate"))
    places = [(path, n) for path in files_in(folder) for n in range(len(VideoDecoder(path)))]
    peer = Mapped(lambda place: decoder(place[0])[place[1]], places)
    return Loader(Frames(folder), 16, True), best_data_loader(peer, 16)


def sounds(folder: Path, as_mel: bool = False) -> tuple[Loader, Any]:
    mel = torchaudio.transforms.MelSpectrogram(**MEL)

    def read(path: str) -> Any:
        with soundfile.SoundFile(path) as file:
            count = SECONDS * file.samplerate
            file.seek(random.randrange(file.frames - count + 1))
            first, *others = file.read(count, "float32", always_2d=True).T
            sound = soxr.resample(sum(others, first) / file.channels, file.samplerate, RATE)
        sound = torch.from_numpy(sound)
        return mel(sound).clamp_(1e-10).log10_().mul_(10) if as_mel else sound

    source = turboloader.open(paths := files_in(folder, 1536), Audio("audio", RATE, SECONDS))
    steps = T.MelSpectrogram(**MEL) | T.AmplitudeToDB() if as_mel else None
    return Loader(source, 64, True, transform=steps), best_data_loader(Mapped(read, paths), 64)


class Busy:
    """Runs Python for so many seconds after each batch, as a training loop does."""

    def __init__(self, loader: Any, seconds: float) -> None:
        self._loader, self._seconds = loader, seconds

    def __iter__(self) -> Any:
        for batch in self._loader:
            end = time.perf_counter() + self._seconds
            while time.perf_counter() < end:
                pass
            yield batch


WORKLOADS = {"clips": clips, "frames": frames, "sounds": sounds, "mel": lambda x: sounds(x, True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=WORKLOADS)
    parser.add_argument("folders", type=Path, nargs="+", help="each holds videos or sounds")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--busy", type=float, default=0, help="seconds of Python after each batch")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "This DataLoader will create")
    torch.set_num_threads(1)
    for folder in arguments.folders:
        ours, theirs = WORKLOADS[arguments.work](folder)
        seconds_an_epoch(ours)  # This indexes the files.
        pair = [Busy(each, arguments.busy) for each in (ours, theirs)]
        times = [list(map(seconds_an_epoch, pair)) for _ in range(arguments.rounds)]
        own, other = (len(ours.dataset) / statistics.median(x) for x in zip(*times, strict=True))
        lead = statistics.median(b / a for a, b in times)
        print(f"| {arguments.work}: {folder.name} | {own:,.0f} | {other:,.0f} | {lead:.2f}x |")


if __name__ == "__main__":
    main()
