"""What the tests of URLs serve, and how they read it."""

import itertools
import subprocess
import sys

import numpy as np
from helpers import TRAIN

from turboloader import Image, Loader

COUNT = 96


X = np.random.default_rng(0).random((COUNT, 4, 1024), np.float32)


Y = np.arange(COUNT)


def write_sidecar(path, payloads):
    sizes = [len(each) + 16 for each in payloads]
    lines = zip(itertools.accumulate([0, *sizes]), sizes, strict=False)
    path.write_text("".join(f"{offset} {size}\n" for offset, size in lines))


def epoch(source, shuffle=True, **arguments):
    images = any(isinstance(field, Image) for field in source._fields.items)
    arguments = {"transform": TRAIN if images else None, "seed": 1, "output": "numpy", **arguments}
    return list(Loader(source, 16, shuffle, **arguments))


READER = """
import signal, sys, turboloader
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it ignored.
source = turboloader.open(sys.argv[1], "x", disk_cache_bytes=10**8)
for batch in turboloader.Loader(source, 4, True, output="numpy", num_workers=int(sys.argv[2])):
    print(flush=True)
"""


def reader(url, workers=2):
    command = [sys.executable, "-c", READER, url, str(workers)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


KINDS = {
    "photos": None,
    "photos/*/[0-9].jpg": None,
    "photos/**/1[0-9].jpg": None,
    "tars": ["jpg", "cls"],
    "tars/{00..02}.tar": None,
    "tars/*.tar": "__key__",
    "a.tar.gz": None,
    "plain.tfrecord": None,
    "indexed.tfrecord": None,
    "flat.h5": None,
    "gzip é.h5": None,
    "rare.h5": None,
    "blobs.h5": Image("image"),
    "x.npy": None,
    "v2.zarr": None,
    "v3.zarr": None,
    "v3.zarr/x": None,
    "v3.zip": None,
    "shards.zarr": None,
    "bare.zarr": None,
    "text.zarr": None,
}
