"""Whatever goes wrong around a loader, it gives right data or a clear error."""

import contextlib
import functools
import itertools
import os
import pickle
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import zarr
from every_source import FORMATS
from helpers import flat, run_python

from turboloader import Arrays, DataError, Loader, Zarr, _core
from turboloader._util.errors import FileChangedError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

COUNT = 192
OTHER = 1000  # The first number of the samples that take the place of ours.
IN_TESTS = {"PYTHONPATH": str(Path(__file__).parent), "OPENBLAS_NUM_THREADS": "1"}


def data_files(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return [path for path in files if path.name not in ("zarr.json", ".zarray", ".zattrs")]


def truncate(path, other):
    os.truncate(path, path.stat().st_size // 3)


def overwrite(path, other):
    with path.open("r+b") as file:
        file.write(other.read_bytes())


FATES = {
    "truncated": truncate,
    "overwritten": overwrite,
    "replaced": lambda path, other: os.replace(shutil.copy(other, f"{other}.new"), path),
    "deleted": lambda path, other: path.unlink(),
}


def written(form, folder, first):
    folder.mkdir()
    form.write(folder, np.arange(first, first + COUNT))
    return folder


def skipping_loader(form, source):
    arguments = {"num_workers": 2, "prefetch_factor": 2, "on_error": "skip", "seed": 0}
    return Loader(source, 4, True, **form.arguments(), **arguments)


@pytest.mark.parametrize("fate", FATES)
@pytest.mark.parametrize("name", FORMATS)
def test_files_that_change_in_mid_epoch_are_noticed_by_the_next_epoch(name, fate, tmp_path):
    form = FORMATS[name]
    ours, others = written(form, tmp_path / "ours", 0), written(form, tmp_path / "others", OTHER)
    for path in data_files(ours):  # As for a dataset that was not written in this tick.
        os.utime(path, (1e9, 1e9))
    loader = skipping_loader(form, form.source(ours))
    batches = iter(loader)
    found = list(itertools.islice(batches, 4))
    for path in data_files(ours):
        FATES[fate](path, others / path.relative_to(ours))
    with contextlib.suppress(FileChangedError):
        found.extend(batches)

    # A file that is a whole image or chunk may be either one. Zarr takes a lost one for zeros.
    is_by_file = name == "image folder" or name.startswith("Zarr")
    # An open descriptor gives whatever the file now holds, and libhdf5 reads zeros past its end.
    is_exposed = fate == "overwritten" or (fate == "truncated" and name.startswith("HDF5 fall"))
    for batch in [] if is_exposed else found:
        right = form.is_right(batch)
        if is_by_file and fate == "replaced":
            right |= form.is_right(batch, OTHER)
        if name.startswith("Zarr") and fate == "deleted":
            right |= ~batch[0].any(axis=1)
        assert right.all()
    if not is_by_file:
        with pytest.raises(DataError, match="has changed") as refusal:
            next(iter(loader))
        assert refusal.value.path.startswith(str(ours))
        assert refusal.value.path in str(refusal.value)


HARMLESS = [
    os.utime,
    lambda path: path.chmod(0o600),
    lambda path: os.replace(shutil.copy(path, path.parent / "copy"), path),
]


@pytest.mark.parametrize("name", FORMATS)
def test_files_that_are_touched_or_copied_keep_all_their_samples(name, tmp_path):
    form = FORMATS[name]
    source = form.source(folder := written(form, tmp_path / "data", 0))
    pickled, files = pickle.dumps(source), data_files(folder)
    for touch in HARMLESS:
        loader, found = skipping_loader(form, source), []
        for step, batch in enumerate(loader):
            assert form.is_right(batch).all()
            found.append(batch[1])
            for path in files if step % 16 == 1 else []:
                touch(path)
        assert (sorted(flat(found)), list(loader.errors)) == (list(range(COUNT)), [])
        source = pickle.loads(pickled)


@pytest.mark.parametrize("name", ["tar gzip", "HDF5 chunks", "Zarr shards"])
def test_a_touch_in_the_middle_of_a_read_fails_no_batch(name, tmp_path):
    form = FORMATS[name]
    source = form.source(folder := written(form, tmp_path / "data", 0))
    files, done = data_files(folder), threading.Event()

    def keep_touching():
        while not done.wait(0.002):
            for path in files:
                os.utime(path)

    (toucher := threading.Thread(target=keep_touching)).start()
    try:
        for _ in range(3):
            loader = Loader(source, 4, True, **form.arguments())
            assert sum(form.is_right(batch).sum() for batch in loader) == COUNT
    finally:
        done.set()
        toucher.join()


def test_an_overwritten_file_leaves_nothing_wrong_in_the_sample_cache(tmp_path):
    form = FORMATS["HDF5"]
    form.write(tmp_path, np.arange(COUNT))
    os.utime(tmp_path / "0.h5", (1e9, 1e9))
    loader = Loader(
        form.source(tmp_path),
        4,
        num_workers=0,
        cache_bytes=2**24,
        on_error="skip",
        **form.arguments(),
    )
    batches = iter(loader)
    next(batches)
    form.write(tmp_path, np.arange(OTHER, OTHER + COUNT))
    with contextlib.suppress(FileChangedError):
        list(batches)
    with pytest.raises(DataError, match="has changed"):
        next(iter(loader))
    form.write(tmp_path, np.arange(COUNT))
    assert sum(form.is_right(batch).sum() for batch in loader) == COUNT


# It prints whether all was right, and is given a format, a folder, and a line to run first.
EPOCH = """
    import resource, signal, sys, warnings
    from pathlib import Path
    from every_source import FORMATS
    from turboloader import Loader

    warnings.simplefilter("ignore")
    form = FORMATS[sys.argv[1]]
    exec(sys.argv[3])
    loader = Loader(form.source(Path(sys.argv[2])), 64, True, **form.arguments())
    found = [form.is_right(batch).sum() for batch in loader]
    print(sum(found) == len(loader.dataset))
"""


@pytest.fixture(scope="module", params=["image folder", "TFRecord", "tar gzip", "HDF5 chunks"])
def indexed(request, tmp_path_factory):
    """A format, and a folder of such data that is worth an index."""
    folder = tmp_path_factory.mktemp("indexed")
    count = {"image folder": 48, "HDF5 chunks": 16000}.get(request.param, 900)
    FORMATS[request.param].write(folder, np.arange(count))
    return request.param, folder


def stored_bytes(cache):
    return [path.stat().st_size for path in cache.rglob("*") if path.is_file()]


@pytest.mark.slow
def test_a_cache_that_is_full_or_read_only(indexed, cache):
    epoch = functools.partial(run_python, EPOCH, *indexed)
    # Not even root can write there.
    assert epoch("", env=IN_TESTS | {"TURBOLOADER_CACHE_DIR": "/proc/self"}) == "True\n"
    assert epoch("resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))", env=IN_TESTS) == "True\n"
    assert max(stored_bytes(cache), default=0) <= 999
    assert epoch("", env=IN_TESTS) == "True\n"
    assert max(stored_bytes(cache)) > 999


@pytest.mark.slow
@pytest.mark.parametrize("at_byte", [9, 999])
def test_sigkill_while_an_index_is_written(indexed, cache, at_byte):
    # The write that passes the limit raises a signal, whose handler holds it there.
    halt = (
        "import ctypes; libc = ctypes.CDLL(None); libc.signal(signal.SIGXFSZ, libc.pause); "
        f"resource.setrlimit(resource.RLIMIT_FSIZE, ({at_byte}, {at_byte}))"
    )
    command = [sys.executable, "-B", "-c", textwrap.dedent(EPOCH), *map(str, indexed), halt]
    with subprocess.Popen(command, env=os.environ | IN_TESTS) as writer:
        while writer.poll() is None and at_byte not in stored_bytes(cache):
            time.sleep(0.01)
        writer.kill()
    assert writer.returncode == -signal.SIGKILL
    assert at_byte in stored_bytes(cache)
    for _ in ("mends it", "reads that"):
        assert run_python(EPOCH, *indexed, "", env=IN_TESTS) == "True\n"
    assert max(stored_bytes(cache)) > at_byte


def test_an_open_array_that_shrinks_is_not_filled_up():
    array = zarr.create_array({}, data=np.arange(1, 9), chunks=(4,))
    loader = Loader(Zarr(array), 4, output="numpy")
    array.resize((6,))
    with pytest.raises(DataError, match=r"now smaller than \(8,\)"):
        list(loader)


@pytest.mark.parametrize(("sample", "shape"), [("whole", (7, 3)), ("row", (8, 2))])
def test_an_open_array_of_strings_that_shrinks_is_not_cut_short(sample, shape):
    array = zarr.create_array({}, shape=(8, 3), dtype=str, fill_value="a")
    loader = Loader(Zarr(array, sample=sample), output="numpy")
    array.resize(shape)
    with pytest.raises(DataError, match=r"now smaller than \(8, 3\)"):
        list(loader)


class Failure(Exception):
    pass


def failing(at):
    def callback(value, *_):
        if at in np.asarray(value):
            raise Failure(at)
        return np.asarray(value)

    return callback


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("hook", ["transform", "sample_transform", "collate_fn", "batch_transform"])
def test_a_raising_callback_costs_its_own_batch_and_no_other(hook, workers):
    source = Arrays(x=np.arange(40, dtype="u1").reshape(40, 1, 1))
    loader = Loader(
        source, 4, num_workers=workers, output="numpy", on_error="skip", **{hook: failing(13)}
    )
    batches = iter(loader)
    found = list(itertools.islice(batches, 3))
    with pytest.raises(Failure, match="13"):
        next(batches)
    resumed = Loader(source, 4, output="numpy")
    resumed.load_state_dict(loader.state_dict())
    assert np.concatenate([*found, *batches]).ravel().tolist() == [*range(12), *range(16, 40)]
    assert np.concatenate(list(resumed)).ravel().tolist() == list(range(12, 40))
    assert not loader.errors
    assert _core.await_threads(10)
