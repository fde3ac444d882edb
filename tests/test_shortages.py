"""A lack of memory, threads or descriptors is an error of its own, and makes no sample bad."""

import errno
import functools
import resource

import h5py
import numcodecs
import numpy as np
import PIL.Image
import pytest
import zarr
from helpers import run_python
from writers import write_hdf5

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

    expected, outcomes = epoch(build()), set()
    for megabytes in [*range(0, 60, 4), *range(60, 300, 20), 2000]:
        loader = build()
        used = int(re.search(r"VmData:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024
        resource.setrlimit(resource.RLIMIT_DATA, (used + megabytes * 2**20, -1))
        try:
            assert epoch(loader) == expected
            outcomes.add("right")
        except MemoryError:
            outcomes.add("error")
        except OSError as error:
            assert "cannot start a thread" in str(error)
            outcomes.add("error")
        resource.setrlimit(resource.RLIMIT_DATA, (-1, -1))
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
    printed = run_python(SHORT_OF_MEMORY, tmp_path, "image", workers, env=env)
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


def write_virtual(folder, pixels):
    (folder / "parts").mkdir()
    layout = h5py.VirtualLayout((3, *pixels.shape), "u1")
    for row in range(3):
        part = write_hdf5(folder / "parts" / f"{row}.part", image=pixels)
        layout[row] = h5py.VirtualSource(part, "image", pixels.shape)
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_virtual_dataset("image", layout)


STACK = 2**22
SMALL = np.arange(200 * 200 * 3).astype("u1").reshape(200, 200, 3)

# Each amount is tried in a child, which has no stack or heap left over from earlier threads.
EACH_AMOUNT = """
    import os, re, resource, signal, sys, warnings
    from pathlib import Path
    from turboloader import Loader

    def epoch(loader):
        return [batch.tobytes() for batch in loader]

    def build(workers):
        return Loader(sys.argv[1], 2, fields="image", num_workers=workers, output="numpy",
                      on_error="skip")

    def in_use(limit):
        if limit == resource.RLIMIT_NOFILE:
            return os.dup(0) + 1
        return int(re.search(r"VmData:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024

    def outcome(limit, amount):
        signal.alarm(30)
        loader, before = build(workers=1), resource.getrlimit(limit)
        resource.setrlimit(limit, (in_use(limit) + amount, before[1]))
        try:
            found = "right" if epoch(loader) == expected else "wrong"
        except MemoryError:
            found = "memory"
        except OSError as error:
            found = "thread" if "cannot start a thread" in str(error) else f"errno-{error.errno}"
        finally:
            resource.setrlimit(limit, before)
        return "lost" if loader.errors else found

    warnings.simplefilter("ignore")
    expected = epoch(build(workers=0))
    for amount in sys.argv[3:]:
        if (child := os.fork()) == 0:
            print(outcome(getattr(resource, sys.argv[2]), int(amount)), flush=True)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0, amount
"""


def outcomes(path, limit, amounts):
    def small_stacks():
        resource.setrlimit(resource.RLIMIT_STACK, (STACK, STACK))

    env = {"OPENBLAS_NUM_THREADS": "1"}  # Or else a child would inherit its stacks.
    printed = run_python(EACH_AMOUNT, path, limit, *amounts, env=env, preexec_fn=small_stacks)
    return set(printed.split())


@pytest.mark.parametrize("kind", ["gzip", "images", "through h5py"])
def test_a_worker_that_starts_with_next_to_no_memory_raises(tmp_path, kind):
    WRITERS[kind](tmp_path, SMALL)
    amounts = [STACK // 2, *range(STACK, STACK + 2**19, 2**14), 2**28]
    assert outcomes(tmp_path, "RLIMIT_DATA", amounts) == {"thread", "memory", "right"}


@pytest.mark.parametrize("kind", ["through h5py", "through zarr", "virtual"])
def test_a_fall_back_that_lacks_descriptors_raises(tmp_path, kind):
    {**WRITERS, "virtual": write_virtual}[kind](tmp_path, SMALL)
    found = outcomes(tmp_path, "RLIMIT_NOFILE", [*range(8), 100])
    assert found == {f"errno-{errno.EMFILE}", "right"}


def test_a_fall_back_that_cannot_start_a_thread_raises(tmp_path):
    WRITERS["through zarr"](tmp_path, SMALL)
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
