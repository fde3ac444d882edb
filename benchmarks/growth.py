"""How time and memory grow when the job is ten times as large: python benchmarks/growth.py

Each job is opened, with an empty cache, and read once under a shuffle, in a process of its own. It
exits with 1 if anything grows by more than its job did, beyond a fifth for noise.

A sample costs a fixed amount more once the files are too many to stay open. So jobs run with few
descriptors, which puts both sizes past that step. The last row shows the step, and is not judged.
"""

import io
import json
import os
import re
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import PIL.Image
import zarr

import turboloader
from turboloader import Loader
from turboloader import transforms as T
from turboloader._cli.bench.photos import photo

MOST = 12
ROUNDS = 3
FEW_DESCRIPTORS = 128
Options = dict[str, Any]


def image_file(pixels: int, file_format: str) -> bytes:
    side, file = round(pixels**0.5), io.BytesIO()
    tile = np.asarray(photo(np.random.default_rng(0), 500, 500))
    PIL.Image.fromarray(np.tile(tile, (8, 8, 1))[:side, :side]).save(file, file_format)
    return file.getvalue()


def images(at: Path, count: int, pixels: int = 64**2, file_format: str = "JPEG") -> Options:
    content = image_file(pixels, file_format)
    for number in range(count):
        (folder := at / str(number // 100)).mkdir(exist_ok=True)
        (folder / f"{number}.jpg").write_bytes(content + number.to_bytes(4, "big"))
    return {}


def hdf5(at: Path, rows: int, files: int = 1, groups: int = 1, **options: Any) -> Options:
    for number in range(files):
        with h5py.File(at / f"{number}.h5", "w") as file:
            for group in range(groups):
                file.create_dataset(f"{group}/x", data=np.ones((rows, 16), "f4"), **options)
    return {"groups": "*", "fields": "x"}


def zarr_store(at: Path, rows: int, **options: Any) -> Options:
    zarr.create_array(at, data=np.ones((rows, 16), "f4"), **options)
    return {}


def tfrecords(at: Path, records: int, files: int = 1) -> Options:
    import tfrecord  # It imports torch, which would take longer than the jobs.

    writer = tfrecord.TFRecordWriter(str(at / "0"))
    writer.write({"x": ([0.5] * 16, "float")})
    writer.close()
    record = (at / "0").read_bytes()
    for number in range(files):
        (at / str(number)).write_bytes(record * records)
    return {}


def tars(at: Path, samples: int, files: int = 1, mode: Any = "w") -> Options:
    with tarfile.open(at / "0", mode) as archive:
        for number in range(samples):
            member = tarfile.TarInfo(f"{number}.cls")
            member.size = 1
            archive.addfile(member, io.BytesIO(b"1"))
    for number in range(1, files):
        (at / str(number)).write_bytes((at / "0").read_bytes())
    return {"fields": "cls"}


# Each takes a folder, and 1 or 10.
JOBS: dict[str, Callable[[Path, int], Options]] = {
    "Samples: 200,000 rows of HDF5": lambda at, n: hdf5(at, 200_000 * n),
    "Samples: 200,000 TFRecord records": lambda at, n: tfrecords(at, 200_000 * n),
    "Samples: 20,000 in a tar": lambda at, n: tars(at, 20_000 * n),
    "Samples: 10,000 in a gzipped tar": lambda at, n: tars(at, 10_000 * n, mode="w:gz"),
    "Files: 5,000 images": lambda at, n: images(at, 5_000 * n),
    "Files: 200 of HDF5": lambda at, n: hdf5(at, 100, files=200 * n),
    "Files: 300 of TFRecord": lambda at, n: tfrecords(at, 100, files=300 * n),
    "Files: 300 tars": lambda at, n: tars(at, 30, files=300 * n),
    "Groups: 200 in HDF5": lambda at, n: hdf5(at, 100, groups=200 * n),
    "Chunks: 20,000 in HDF5": lambda at, n: hdf5(at, 40_000 * n, chunks=(2, 16), compression=1),
    "Chunks: 1,500 in Zarr": lambda at, n: zarr_store(at, 6_000 * n, chunks=(4, 16)),
    "Chunks: 5,000 in Zarr shards": lambda at, n: zarr_store(
        at, 20_000 * n, chunks=(4, 16), shards=(400, 16)
    ),
    "Pixels: JPEGs of a million": lambda at, n: images(at, 48, 10**6 * n),
    "Pixels: PNGs of a million": lambda at, n: images(at, 12, 10**6 * n, "PNG"),
}


def megabytes(key: str) -> float:
    found = re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[0]) * 1024 / 1e6


def run(folder: str, options: Options, descriptors: int) -> None:
    """Prints the CPU's seconds, and the memory added at the peak."""
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    before, start = megabytes("VmRSS"), time.process_time()
    source = turboloader.open(folder, **options)
    crop = T.RandomResizedCrop(64) if hasattr(source, "classes") else None
    for _ in Loader(source, 256, "chunks", transform=crop, output="numpy", seed=0):
        pass
    print(time.process_time() - start, megabytes("VmHWM") - before)


def measure(job: str, scale: int, descriptors: int) -> np.ndarray[Any, Any]:
    """The least of a few rounds."""
    with tempfile.TemporaryDirectory() as root:
        (folder := Path(root, "data")).mkdir()
        arguments = [str(folder), JOBS[job](folder, scale), descriptors]
        command = [sys.executable, __file__, json.dumps(arguments)]
        caches = ({"TURBOLOADER_CACHE_DIR": f"{root}/{n}"} for n in range(ROUNDS))
        lines = (
            subprocess.check_output(command, env=os.environ | cache, stderr=subprocess.DEVNULL)
            for cache in caches
        )
        return np.array([line.split() for line in lines], float).min(axis=0)


def compare(job: str, descriptors: int = FEW_DESCRIPTORS, remark: str = "") -> float:
    """Prints a row, and gives the larger of its ratios."""
    seconds, memory = small = measure(job, 1, descriptors)
    time_ratio, memory_ratio = measure(job, 10, descriptors) / small
    cells = f"{seconds:.2f} | {time_ratio:.1f}x | {memory:.0f} | {memory_ratio:.1f}x"
    print(f"| {job}{remark} | {cells} |", flush=True)
    return float(max(time_ratio, memory_ratio))


def main() -> int:
    print("| The smaller job | CPU, s | At ten times | Memory added, MB | At ten times |")
    print("|---|--:|--:|--:|--:|")
    worst = max(map(compare, JOBS))
    compare("Files: 200 of HDF5", 4096, ", which all stay open, where 2,000 do not")
    return int(worst > MOST)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        run(*json.loads(sys.argv[1]))
    else:
        sys.exit(main())
