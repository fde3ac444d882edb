"""Videos and sounds from the `ffmpeg` command and soundfile, and what they decode to."""

import json
import subprocess

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile
from helpers import write

WIDTH, HEIGHT = 96, 64


def ffmpeg(*arguments, data=None):
    command = ["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout


def write_video(path, options="-c:v libx264", count=40, first=0):
    """Each frame is far from each other, so that a wrong one cannot pass for lossy coding."""
    y, x = np.indices((HEIGHT, WIDTH))
    frames = [
        np.dstack([x * 2 + 0 * y, y * 3, np.where((x + 3 * n) // 16 % 2, 200, 30)])
        // (1 + (abs(x - 2 * n % WIDTH) < 4))[..., None]
        for n in range(first, first + count)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    source = f"-f rawvideo -pix_fmt rgb24 -s {WIDTH}x{HEIGHT} -r 25 -i -"
    data = np.uint8(frames).tobytes()
    ffmpeg(*source.split(), "-pix_fmt", "yuv420p", *options.split(), path, data=data)
    return path


def decoded_video(path, size=(HEIGHT, WIDTH)):
    """As T,C,H,W."""
    raw = ffmpeg("-i", path, "-vsync", "passthrough", "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    return np.frombuffer(raw, "u1").reshape(-1, *size, 3).transpose(0, 3, 1, 2)


def tones(count, channels=2, seed=0):
    rng, time = np.random.default_rng(seed), np.arange(count)[:, None]
    notes = np.sin(time * rng.uniform(0.02, 0.2, channels) * (1 + time / count / 3))
    return np.float32(0.4 * notes + rng.normal(0, 0.05, (count, channels)))


def write_sound(path, count=30_000, rate=16000, channels=2, subtype=None, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, tones(count, channels, seed), rate, subtype)
    return path


def write_lerobot(root, version, lengths=(5, 9, 4)):
    """Returns each step's frame. In version 3, the first two episodes share their files."""
    camera, starts, frames = "observation.image", np.cumsum([0, *lengths]), []
    kinds = {camera: "video", "action": "float32", "timestamp": "float32", "episode_index": "int64"}
    kinds["task_index"], tasks = "int64", pd.DataFrame({"task_index": [0, 1]}, ["push", "pull"])
    names = "chunk-{chunk_index:03d}/file-{file_index:03d}"
    info = {"data_path": f"data/{names}.parquet", "video_path": f"videos/{{video_key}}/{names}.mp4"}
    if version == 2:
        chunk, name = "chunk-{episode_chunk:03d}", "episode_{episode_index:06d}"
        info["data_path"] = f"data/{chunk}/{name}.parquet"
        info["video_path"] = f"videos/{chunk}/{{video_key}}/{name}.mp4"
    episodes = []
    for file, numbers in enumerate([[0], [1], [2]] if version == 2 else [[0, 1], [2]]):
        parts = {"episode_chunk": file // 2, "episode_index": file, "video_key": camera}
        parts |= {"chunk_index": 0, "file_index": file}
        first, end = starts[numbers[0]], starts[numbers[-1] + 1]
        video = root / info["video_path"].format(**parts)
        frames.append(decoded_video(write_video(video, "-c:v libx264 -g 2", end - first, first)))
        rows = [
            {"action": [float(starts[n] + t)] * 2, "timestamp": t / 25, "episode_index": n}
            | {"task_index": n % 2}
            for n in numbers
            for t in range(lengths[n])
        ]
        table = write(root / info["data_path"].format(**parts), b"")
        pq.write_table(pa.Table.from_pylist(rows), table)
        for n in numbers:
            episodes.append({"episode_index": n, "length": lengths[n]})
            for prefix in ("data", f"videos/{camera}") if version == 3 else ():
                episodes[-1] |= {f"{prefix}/chunk_index": 0, f"{prefix}/file_index": file}
                episodes[-1][f"videos/{camera}/from_timestamp"] = (starts[n] - first) / 25
    info |= {"codebase_version": f"v{version}.0", "fps": 25, "chunks_size": 2, "total_episodes": 3}
    info["features"] = {name: {"dtype": kind} for name, kind in kinds.items()}
    write(root / "meta/info.json", json.dumps(info).encode())
    if version == 2:
        write(root / "meta/episodes.jsonl", "\n".join(map(json.dumps, episodes)).encode())
        tasks.reset_index(names="task").to_json(
            root / "meta/tasks.jsonl", orient="records", lines=True
        )
    else:
        table = write(root / "meta/episodes/chunk-000/file-000.parquet", b"")
        pq.write_table(pa.Table.from_pylist(episodes), table)
        tasks.to_parquet(root / "meta/tasks.parquet")
    return np.concatenate(frames)
