"""A lack of memory, threads or descriptors is an error of its own, and makes no sample bad."""

import errno
import functools
import io
import re
import resource
import sys
import threading
import urllib.error
from unittest import mock

import h5py
import numcodecs
import numpy as np
import PIL.Image
import pytest
import torch
import zarr
from helpers import run_python
from writers import write_hdf5

from turboloader import Loader

pytestmark = pytest.mark.slow

STACK = 2**22


def small_stacks():
    resource.setrlimit(resource.RLIMIT_STACK, (STACK, STACK))


def write_images(folder, pixels, suffixes):
    for suffix in suffixes:
        PIL.Image.fromarray(pixels).save(folder / f"a.{suffix}", progressive=True, method=0)


def write_gzipped(folder, pixels, **options):
    options |= {"compression": "gzip", "shuffle": True, "chunks": (1, *pixels.shape)}
    write_hdf5(folder / "a.h5", options, image=np.stack([pixels] * 3))


def write_filtered_zarr(folder, pixels):
    """Writes an array with a filter that only zarr has."""
    zarr.open_group(folder, mode="w", zarr_format=2).create_array(
        "image",
        data=np.stack([pixels] * 3),
        chunks=(1, *pixels.shape),
        filters=[numcodecs.AsType("u1", "u1")],
    )


WRITERS = {
    "images": functools.partial(write_images, suffixes=["jpg", "png", "webp", "tif"]),
    # Among others, a WebP would seldom be the first to run short.
    "webp": functools.partial(write_images, suffixes=["webp"]),
    "gzip": write_gzipped,
    "through h5py": functools.partial(write_gzipped, scaleoffset=0),
    "through zarr": write_filtered_zarr,
}


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("kind", ["webp", "gzip"])
def test_a_failed_allocation_is_raised_and_makes_no_sample_bad(tmp_path, kind, workers):
    pixels = np.broadcast_to(np.arange(2000, dtype="u1")[:, None], (2000, 2000, 3))
    WRITERS[kind](tmp_path, pixels)
    script = """
        import re, resource, sys
        from pathlib import Path
        from turboloader import Loader, transforms as T

        def build():
            return Loader(sys.argv[1], 2, fields="image", num_workers=int(sys.argv[2]),
                          output="numpy", on_error="skip", transform=T.Resize((700, 700)))

        def epoch(loader):
            return [hash(batch.tobytes()) for batch in loader]

        def used():
            return int(re.search(r"VmData:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

        expected, outcomes, before = epoch(build()), set(), resource.getrlimit(resource.RLIMIT_DATA)
        for megabytes in [*range(2, 60, 4), 2000]:
            loader = build()
            resource.setrlimit(resource.RLIMIT_DATA, (used() * 1024 + megabytes * 2**20, before[1]))
            try:
                assert epoch(loader) == expected
                outcomes.add("right")
            except MemoryError:
                outcomes.add("error")
            except OSError as error:
                assert "cannot start a thread" in str(error)
                outcomes.add("error")
            resource.setrlimit(resource.RLIMIT_DATA, before)
            assert not loader.errors, loader.errors[0]
        print(*sorted(outcomes))
    """
    # Otherwise malloc would keep enough of the first epoch's memory for all the others.
    env = {"MALLOC_MMAP_THRESHOLD_": "65536"}
    printed = run_python(script, tmp_path, workers, env=env, preexec_fn=small_stacks)
    assert printed == "error right\n"


def test_a_lack_of_descriptors_names_the_file_and_makes_no_sample_bad(folder):
    script = """
        import resource, sys
        from turboloader import Loader
        loader = Loader(sys.argv[1], on_error="skip", output="numpy")
        next(iter(loader))
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        try:
            list(loader)
        except OSError as error:
            print(error, loader.errors)
    """
    assert run_python(script, folder).endswith("00.jpg: Too many open files []\n")


def write_virtual(folder, pixels, unlimited=False):
    shape, most = (3, *pixels.shape), (None if unlimited else 3, *pixels.shape)
    part = write_hdf5(folder / "part", {"maxshape": most}, image=np.stack([pixels] * 3))
    rows = slice(0, h5py.h5s.UNLIMITED if unlimited else 3)
    layout = h5py.VirtualLayout(shape, "u1", most)
    layout[rows] = h5py.VirtualSource(part, "image", shape, maxshape=most)[rows]
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_virtual_dataset("image", layout)


def write_external(folder, pixels):
    write_hdf5(folder / "a.h5", {"external": str(folder / "part")}, image=np.stack([pixels] * 3))


def write_linked(folder, pixels):
    part = write_hdf5(folder / "part", image=np.stack([pixels] * 3))
    with h5py.File(write_hdf5(folder / "a.h5", label=np.arange(3)), "a") as file:
        file["image"] = h5py.ExternalLink(part, "image")


SMALL_WRITERS = {
    **WRITERS,
    "virtual": write_virtual,
    "unlimited virtual": functools.partial(write_virtual, unlimited=True),
    "external": write_external,
    "linked": write_linked,
}

# For each number of spare descriptors, a child prints the outcome of an epoch with that many, and
# then of one with no limit.
EACH_AMOUNT = """
    import os, resource, signal, sys, warnings
    import h5py, zarr
    from turboloader import Loader

    path, moment, *amounts = sys.argv[1:]
    limit = resource.RLIMIT_NOFILE

    def build():
        return Loader(path, 2, fields="image", num_workers=1, output="numpy", on_error="skip")

    def epoch(loader):
        return str(hash(tuple(batch.tobytes() for batch in loader)))

    def attempt(amount):
        loader, before = build() if moment == "reading" else None, resource.getrlimit(limit)
        resource.setrlimit(limit, (os.dup(0) + 1 + amount, before[1]))
        try:
            loader = build() if loader is None else loader
            found = epoch(loader)
        except OSError as error:
            found = f"errno-{error.errno}"
        finally:
            resource.setrlimit(limit, before)
        loader = build() if loader is None else loader
        print(found, epoch(loader), *["lost" for _ in loader.errors], flush=True)

    warnings.showwarning = lambda text, kind, *_: "Loss" in kind.__name__ and print("warned")
    for amount in amounts:
        if (child := os.fork()) == 0:
            signal.alarm(30)
            attempt(int(amount))
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0, amount
"""


@pytest.mark.parametrize("moment", ["opening", "reading"])
@pytest.mark.parametrize(
    "kind",
    [
        "images",
        "through h5py",
        "through zarr",
        "virtual",
        "unlimited virtual",
        "external",
        "linked",
    ],
)
def test_a_library_that_lacks_descriptors_raises(tmp_path, kind, moment):
    pixels = np.arange(1, 1 + 200 * 200 * 3).astype("u1").reshape(200, 200, 3)
    SMALL_WRITERS[kind](tmp_path, pixels)
    path = next(tmp_path.glob("a.h5"), tmp_path)
    *found, right = run_python(EACH_AMOUNT, path, moment, *range(8), 100).split()
    assert set(found) == {f"errno-{errno.EMFILE}", right}


class Failing:
    """A dataset whose second sample calls `fail`."""

    def __init__(self, fail):
        self.fail = fail

    def __len__(self):
        return 3

    def __getitem__(self, index):
        return self.fail() if index == 1 else index


def start_huge_thread():
    before = threading.stack_size(sys.maxsize // 2 + 1)
    try:
        threading.Thread().start()
    finally:
        threading.stack_size(before)


@pytest.mark.parametrize(
    ("fail", "kind"),
    [
        (mock.Mock(side_effect=OSError(errno.EMFILE, "Too many open files")), OSError),
        (functools.partial(bytearray, 2**60), MemoryError),
        (functools.partial(torch.empty, 2**58), RuntimeError),
        (start_huge_thread, RuntimeError),
    ],
    ids=["descriptors", "memory", "tensor", "thread"],
)
def test_a_python_dataset_is_not_blamed_for_a_resource_error(fail, kind):
    loader = Loader(Failing(fail), on_error="skip")
    with pytest.raises(kind):
        list(loader)
    assert not loader.errors


@pytest.mark.parametrize(
    "error",
    [
        urllib.error.HTTPError("http://127.0.0.1/a.jpg", 404, "Not Found", {}, io.BytesIO()),
        ConnectionResetError(errno.ECONNRESET, "Connection reset by peer"),
        OSError(errno.EIO, "Input/output error"),
        OSError("no", "errno"),
        OSError(2**40, "no errno"),
        RuntimeError("damaged"),
    ],
    ids=str,
)
def test_any_other_error_of_a_python_dataset_is_the_samples(error):
    loader = Loader(Failing(mock.Mock(side_effect=error)), 3, on_error="skip")
    with pytest.warns(UserWarning, match="sample 1"):
        assert [batch.tolist() for batch in loader] == [[0, 2]]


@pytest.mark.filterwarnings("ignore:some samples have no native decoder")
def test_an_absurd_length_in_a_file_without_a_suffix_is_no_resource_error(tmp_path):
    for name in "012":
        PIL.Image.new("RGB", (8, 8)).save(tmp_path / name, "JPEG2000")
    data = bytearray((tmp_path / "1").read_bytes())
    data[data.index(b"jp2h") - 1] = 1  # The box's length is then the 8 bytes after its name.
    (tmp_path / "1").write_bytes(data)
    loader = Loader(tmp_path, 1, on_error="skip")
    with pytest.warns(UserWarning, match=re.escape(str(tmp_path / "1"))):
        assert len(list(loader)) == 2


def test_a_fallback_that_cannot_start_a_thread_raises(tmp_path):
    WRITERS["through zarr"](tmp_path, np.ones((200, 200, 3), "u1"))
    script = """
        import os, sys, threading, warnings, zarr
        from turboloader import Loader
        warnings.simplefilter("ignore")
        loader = Loader(sys.argv[1], on_error="skip", output="numpy")
        if os.fork() == 0:  # There zarr starts its threads anew.
            zarr.zeros(1)  # That of its loop, but not those that read files.
            threading.stack_size(sys.maxsize // 2 + 1)
            try:
                list(loader)
            except OSError as error:
                print(error.strerror, loader.errors, flush=True)
            os._exit(0)
        os.wait()
    """
    expected = f"cannot read {tmp_path}/image[0:1, 0:200, 0:200, 0:3]: cannot start a thread []\n"
    assert run_python(script, tmp_path) == expected
