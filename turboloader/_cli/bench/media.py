"""The datasets that one would write by hand for folders of videos and of sounds."""

import functools
import random
from typing import Any

import torch

from turboloader._cli.bench.files import FileDataset, open_file
from turboloader._cli.bench.workload import Workload
from turboloader._fields.audio import Audio
from turboloader._fields.video import Video


def _read_clip(field: Video, path: str) -> Any:
    from torchcodec.decoders import VideoDecoder

    with open_file(path) as file:
        decoder = VideoDecoder(file.read())
    first = random.randint(0, max(len(decoder) - field.frames, 0))
    return decoder.get_frames_at(
        torch.arange(first, first + field.frames).clamp(max=len(decoder) - 1)
    ).data


@functools.cache
def _resampler(stored: int, wanted: int) -> Any:
    import torchaudio

    return torchaudio.transforms.Resample(stored, wanted)


def _read_crop(field: Audio, path: str) -> Any:
    import soundfile

    with open_file(path) as file, soundfile.SoundFile(file) as sound:
        count = round(sound.samplerate * (field.seconds or 0))
        sound.seek(random.randint(0, max(sound.frames - count, 0)))
        channels = sound.read(count, "float32", always_2d=True, fill_value=0).T
        mono = torch.from_numpy(sum(channels[1:], channels[0]) / len(channels))
        return _resampler(sound.samplerate, field.rate)(mono)


def dataset(workload: Workload) -> FileDataset:
    from torchvision.transforms import v2

    if isinstance(field := workload.fields[0], Audio):
        return FileDataset(workload.files(), functools.partial(_read_crop, field), torch.as_tensor)
    assert isinstance(field, Video)
    steps = workload.steps(v2, [v2.ToDtype(torch.float32, scale=True)])
    return FileDataset(workload.files(), functools.partial(_read_clip, field), steps)
