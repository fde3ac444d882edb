"""A lack of memory, threads or descriptors is an error of its own, and makes no sample bad."""

import errno
import functools
import io
import re
import resource
import sys
import threading
import urllib.error

import h5py
import numcodecs
import numpy as np
import PIL.Image
import pytest
import torch
import zarr
from helpers import run_python
from writers import example, write_hdf5, write_tfrecord

from turboloader import Loader

STACK = 2**22


def small_stacks():
    resource.setrlimit(resource.RLIMIT_STACK, (STACK, STACK))


SHORT_OF_MEMORY = """
    import re, resource, sys, warnings
    from pathlib import Path
    from turboloader import Loader, transforms as T

    def epoch(loader):
        return [hash(batch.tobytes()) for batch in loader]

    warnings.simplefilter("ignore")
    def build():
        field, workers = sys.argv[2], int(sys.argv[3])
        return Loader(sys.argv[1], 2, fields=field, num_workers=workers, output="numpy",
                      on_error="skip", transform=T.Resize((700, 700)) | T.ToTensor())

    expected, outcomes, before = epoch(build()), set(), resource.getrlimit(resource.RLIMIT_DATA)
    for megabytes in [*range(0, 60, 4), *range(60, 300, 20), 2000]:
        loader = build()
        used = int(re.search(r"VmData:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024
        resource.setrlimit(resource.RLIMIT_DATA, (used + megabytes * 2**20, before[1]))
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
        if megabytes % 40 == 0:
            assert epoch(loader) == expected
    print(*sorted(outcomes))
"""


def write_images(folder, pixels, suffixes):
    for suffix in suffixes:
        PIL.Image.fromarray(pixels).save(folder / f"a.{suffix}", progressive=True, method=0)


def write_gzipped(folder, pixels, **options):
    options |= {"compression": "gzip", "shuffle": True, "chunks": (1, *pixels.shape)}
    write_hdf5(folder / "a.h5", options, image=np.stack([pixels] * 3))


def write_blosc(folder, pixels, filters=None):
    """In one block, to unshuffle which blosc allocates three times the chunk."""
    zarr.open_group(folder, mode="w", zarr_format=2).create_array(
        "image",
        data=np.stack([pixels] * 3),
        chunks=(1, *pixels.shape),
        filters=filters,
        compressors=numcodecs.Blosc(
            "zstd", shuffle=numcodecs.Blosc.BITSHUFFLE, blocksize=pixels.nbytes
        ),
    )


WRITERS = {
    "images": functools.partial(write_images, suffixes=["jpg", "png", "webp", "tif"]),
    # Among others, a WebP would seldom be the first to run short.
    "webp": functools.partial(write_images, suffixes=["webp"]),
    "gzip": write_gzipped,
    "blosc": write_blosc,
    "through h5py": functools.partial(write_gzipped, scaleoffset=0),
    "through zarr": functools.partial(write_blosc, filters=[numcodecs.AsType("u1", "u1")]),
}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("kind", WRITERS)
def test_a_failed_allocation_is_raised_and_makes_no_sample_bad(tmp_path, kind, workers):
    pixels = np.broadcast_to(np.arange(2000, dtype="u1")[:, None], (2000, 2000, 3))
    WRITERS[kind](tmp_path, pixels)
    # Otherwise malloc would keep enough of the first epoch's memory for all the others.
    env = {"MALLOC_MMAP_THRESHOLD_": "65536"}
    printed = run_python(
        SHORT_OF_MEMORY, tmp_path, "image", workers, env=env, preexec_fn=small_stacks
    )
    if workers:  # Blosc says so if another worker takes the memory that we had tried.
        printed = printed.replace("Error allocating memory!", "")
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


def write_records(folder, pixels):
    write_tfrecord(folder / "a.tfrecord", [example(image=pixels.ravel()[:9].tolist())] * 3)


SMALL_WRITERS = {
    **WRITERS,
    "virtual": write_virtual,
    "unlimited virtual": functools.partial(write_virtual, unlimited=True),
    "external": write_external,
    "linked": write_linked,
    "records": write_records,
}

# Each amount is tried in a child, which has no stack or heap left over from earlier threads.
EACH_AMOUNT = """
    import os, re, resource, signal, sys, warnings
    from pathlib import Path
    import h5py, zarr
    from turboloader import Loader

    path, limit, moment, workers, *amounts = sys.argv[1:]
    limit = getattr(resource, limit)

    def build():
        return Loader(path, 2, fields="image", num_workers=int(workers), output="numpy",
                      on_error="skip")

    def epoch(loader):
        return str(hash(tuple(batch.tobytes() for batch in loader)))

    def in_use():
        if limit == resource.RLIMIT_NOFILE:
            return os.dup(0) + 1
        return int(re.search(r"VmData:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024

    def attempt(amount):
        loader, before = build() if moment == "reading" else None, resource.getrlimit(limit)
        resource.setrlimit(limit, (in_use() + amount, before[1]))
        try:
            loader = build() if loader is None else loader
            found = epoch(loader)
        except MemoryError:
            found = "memory"
        except OSError as error:
            found = "thread" if "cannot start a thread" in str(error) else f"errno-{error.errno}"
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


def outcomes(folder, kind, limit, moment, workers, amounts):
    """Of an epoch with each amount to spare, and of one after it. The last must be plenty."""

    SMALL_WRITERS[kind](folder, np.arange(1, 1 + 200 * 200 * 3).astype("u1").reshape(200, 200, 3))
    path = next(folder.glob("a.h5"), folder)
    env = {"OPENBLAS_NUM_THREADS": "1"}  # Or else a child would inherit its stacks.
    arguments = (path, limit, moment, workers, *amounts)
    found = run_python(EACH_AMOUNT, *arguments, env=env, preexec_fn=small_stacks).split()
    return {"right" if each == found[-1] else each for each in found}


@pytest.mark.parametrize("kind", ["gzip", "webp", "images", "through h5py"])
def test_a_worker_that_starts_with_next_to_no_memory_raises(tmp_path, kind):
    amounts = [STACK // 2, *range(STACK, STACK + 2**19, 2**14), 2**28]
    found = outcomes(tmp_path, kind, "RLIMIT_DATA", "reading", 1, amounts)
    assert found == {"thread", "memory", "right"}


@pytest.mark.parametrize("moment", ["opening", "reading"])
@pytest.mark.parametrize("kind", ["images", "through h5py", "through zarr"])
def test_no_library_is_called_with_next_to_no_memory(tmp_path, kind, moment):
    amounts = [2**18, 2**19, 2**20, 2**21 + 2**17, 2**21 + 2**18, STACK + 2**13, 2**28]
    assert outcomes(tmp_path, kind, "RLIMIT_DATA", moment, 0, amounts) == {"memory", "right"}


def test_no_thread_is_started_to_index_with_next_to_no_memory(tmp_path):
    amounts = [STACK // 2, STACK + 2**13, 2**28]
    found = outcomes(tmp_path, "records", "RLIMIT_DATA", "opening", 0, amounts)
    assert found == {"memory", "right"}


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
    found = outcomes(tmp_path, kind, "RLIMIT_NOFILE", moment, 1, [*range(8), 100])
    assert found == {f"errno-{errno.EMFILE}", "right"}


class Failing:
    def __init__(self, error):
        self.error = error

    def __len__(self):
        return 3

    def __getitem__(self, index):
        if index == 1:
            raise self.error
        return index


def error_of(function, *arguments):
    with pytest.raises((RuntimeError, MemoryError)) as caught:
        function(*arguments)
    return caught.value


def start_huge_thread():
    before = threading.stack_size(sys.maxsize // 2 + 1)
    try:
        threading.Thread().start()
    finally:
        threading.stack_size(before)


def test_a_python_data_set_is_not_blamed_for_a_shortage():
    for error in [
        OSError(errno.EMFILE, "Too many open files"),
        error_of(bytearray, 2**60),
        error_of(torch.empty, 2**58),
        error_of(start_huge_thread),
    ]:
        loader = Loader(Failing(error), on_error="skip")
        with pytest.raises(type(error)) as caught:
            list(loader)
        assert caught.value is error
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
def test_any_other_error_of_a_python_data_set_is_the_samples(error):
    loader = Loader(Failing(error), 3, on_error="skip")
    with pytest.warns(UserWarning, match="sample 1"):
        assert [batch.tolist() for batch in loader] == [[0, 2]]


@pytest.mark.filterwarnings("ignore:some samples have no native decoder")
def test_an_absurd_length_in_a_file_without_a_suffix_is_no_shortage(tmp_path):
    for name in "012":
        PIL.Image.new("RGB", (8, 8)).save(tmp_path / name, "JPEG2000")
    data = bytearray((tmp_path / "1").read_bytes())
    data[data.index(b"jp2h") - 1] = 1  # The box's length is then the 8 bytes after its name.
    (tmp_path / "1").write_bytes(data)
    loader = Loader(tmp_path, 1, on_error="skip")
    with pytest.warns(UserWarning, match=re.escape(str(tmp_path / "1"))):
        assert len(list(loader)) == 2


def test_a_fall_back_that_cannot_start_a_thread_raises(tmp_path):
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
