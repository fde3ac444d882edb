"""Batches from worker processes are DataLoader's, and come in buffers that are safely reused."""

import collections
import dataclasses
import gc
import itertools
import multiprocessing
import os
import platform
import resource
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils import data
from torchvision import tv_tensors

from turboloader import Loader
from turboloader._workers import pool

VALUES = 20_000  # A sample of this many is large enough for a buffer of its own.


class Filled(data.Dataset):
    """Each sample holds its index."""

    def __init__(self, size=40, values=lambda index: VALUES):
        self.size, self.values = size, values

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return torch.full((self.values(index),), float(index))


class Stream(data.IterableDataset):
    def __iter__(self):
        return (torch.full((VALUES,), float(index)) for index in range(40))


def mapped_buffers():
    """Maps the address range of each buffer in this process to its inode."""
    rows = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    return {
        range(*(int(x, 16) for x in row[0].split("-"))): int(row[4])
        for row in rows
        if "/memfd:turboloader" in row
    }


def buffer_of(value):
    address = np.asarray(value).ctypes.data
    [inode] = [inode for span, inode in mapped_buffers().items() if address in span]
    return inode


def holds(value, number):
    return bool((np.asarray(value) == number).all())


@pytest.fixture(autouse=True)
def new_buffers():
    """Gives a function that lists the sizes of this test's buffers. None may be left at the end."""

    def sizes():
        return [len(span) for span, inode in mapped_buffers().items() if inode not in before]

    before = set(mapped_buffers().values())
    yield sizes
    if sizes():
        gc.collect()
    assert not sizes()


@dataclasses.dataclass
class Targets:
    boxes: object
    names: list


class Tagged(torch.Tensor):
    def __getstate__(self):
        return {"tag": "pickled by its own method"}


Pair = collections.namedtuple("Pair", ["first", "second"])


def every_kind(_):
    large = torch.arange(120_000.0).view(3, 200, 200)
    array = large.numpy().copy()
    return {
        "ragged": [torch.arange(n) for n in (0, 1, 8191, 8192, 50_000)],
        "dtypes": [large.to(x) for x in (torch.bool, torch.bfloat16, torch.complex64)],
        "views": Pair(large.permute(1, 2, 0), large[1:, ::2]),
        "odd": (torch.tensor(2.5), torch.ones(0, 4), torch.ones(1).expand(300, 300)),
        "row": torch.arange(1_000_000).view(1000, 1000)[7],
        "image": tv_tensors.Image(large + 1),
        "targets": Targets(
            tv_tensors.BoundingBoxes([[1, 2, 3, 4]], format="XYWH", canvas_size=(9, 8)), ["cat"]
        ),
        "tagged": (large + 2).as_subclass(Tagged),
        "leaves": [(large + 3).requires_grad_(), torch.nn.Parameter(large + 4)],
        "sparse": torch.eye(3).to_sparse(),
        "arrays": [
            array,
            array.T,
            array[:, ::-2],
            np.frombuffer(bytes(100_000), np.uint8),
            np.arange(3),
            np.array(["text"] * 9000),
        ],
        "bytes": bytes(200_000),
        "collated": [
            data.default_collate(x)
            for x in (
                [large, large.double()],
                [large.permute(2, 0, 1)] * 2,
                [array] * 2,
                [tv_tensors.Image(large)] * 2,
                [torch.ones(0)] * 2,
            )
        ],
    }


def assert_alike(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, torch.Tensor):
        torch.testing.assert_close(found, expected, rtol=0, atol=0, check_stride=True)
        assert (found.requires_grad, vars(found)) == (expected.requires_grad, vars(expected))
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected, strict=True)
        assert (found.strides, found.flags.writeable) == (expected.strides, True)
    elif isinstance(expected, Targets):
        assert_alike(vars(found), vars(expected))
    elif isinstance(expected, dict):
        assert_alike(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair)
    else:
        assert found == expected


@pytest.mark.filterwarnings("ignore:Sparse invariant checks")
def test_every_kind_of_value_arrives_as_from_dataloader():
    [expected] = data.DataLoader(range(1), num_workers=1, collate_fn=every_kind)
    for found in Loader(range(6), num_workers=1, collate_fn=every_kind):
        assert_alike(found, expected)


def test_views_still_share_their_storage_and_a_row_comes_without_its_table():
    table = torch.zeros(1000, 1000)

    def collate(_):
        tokens = torch.arange(VALUES)
        return tokens[:-1], tokens[1:], table[3], tv_tensors.Mask(table[:2])

    [(inputs, targets, row, mask)] = Loader(range(1), num_workers=1, collate_fn=collate)
    inputs[1] = -1
    assert targets[0] == -1
    assert [x.untyped_storage().nbytes() for x in (row, mask)] == [4000, 8000]


def test_a_tensor_that_the_script_has_shared_stays_shared():
    counter = torch.zeros(1).share_memory_()
    [batch] = Loader(range(1), num_workers=1, collate_fn=lambda _: counter)
    batch += 1
    assert counter == 1


@pytest.mark.parametrize(
    ("dataset", "collate_fn"),
    [
        (Filled(), None),
        (Stream(), None),
        (Filled(), torch.stack),
        (Filled(), np.stack),
        (Filled(), lambda samples: data.default_collate(samples)),
    ],
)
@pytest.mark.parametrize("persistent", [False, True])
def test_a_few_buffers_serve_all_epochs(dataset, collate_fn, persistent):
    def buffers_of_epoch():
        buffers = set()
        for index, batch in enumerate(loader):
            assert holds(batch, index)
            buffers.add(buffer_of(batch))
        return buffers

    arguments = {"collate_fn": collate_fn, "persistent_workers": persistent, "prefetch_factor": 1}
    with Loader(dataset, num_workers=1, **arguments) as loader:
        first, second = buffers_of_epoch(), buffers_of_epoch()
    assert first & second
    assert len(first | second) < 12


def test_default_collate_stacks_straight_into_the_buffer_that_is_sent():
    def collate(samples):
        batch = data.default_collate(samples)
        return batch, buffer_of(batch)

    for batch, stacked_into in Loader(Filled(8), 2, num_workers=1, collate_fn=collate):
        assert buffer_of(batch) == stacked_into


@pytest.mark.parametrize(
    "keep", [lambda x: x[0, 5:9], lambda x: x.numpy()[0], torch.Tensor.detach, np.from_dlpack]
)
def test_any_view_keeps_its_batch_through_later_epochs_and_after_the_loader(keep):
    with Loader(Filled(12), num_workers=1) as loader:
        kept = [keep(batch) for batch in itertools.islice(loader, 3)]
        collections.deque(loader, maxlen=0)
    assert all(map(holds, kept, range(3)))


def test_keeping_all_batches_takes_no_descriptors():
    def count_descriptors():
        return len(os.listdir("/proc/self/fd"))

    loader = Loader(Filled(100), num_workers=1, collate_fn=lambda x: (*x, count_descriptors()))
    batches, in_worker, here = zip(*((*x, count_descriptors()) for x in loader), strict=True)
    assert all(map(holds, batches, range(100)))
    assert max(in_worker) < in_worker[0] + 20
    assert max(here) < here[0] + 20


def test_keeping_the_labels_does_not_keep_the_images():
    loader = Loader(Filled(), num_workers=1, collate_fn=lambda x: (x[0], x[0][:1].clone()))
    labels, buffers = zip(*((label, buffer_of(image)) for image, label in loader), strict=True)
    assert torch.cat(labels).tolist() == list(range(40))
    assert len(set(buffers)) < 12


def test_what_a_worker_keeps_is_not_overwritten():
    kept = []

    def collate(samples):
        kept.append(data.default_collate(samples))
        return kept[-1], kept[0]

    for index, (batch, first) in enumerate(Loader(Filled(), num_workers=1, collate_fn=collate)):
        assert holds(batch, index)
        assert holds(first, 0)


@pytest.mark.parametrize("dropped_by", ["parent", "child"])
def test_after_a_fork_a_batch_is_safe_in_the_process_that_keeps_it(dropped_by):
    def child():
        if dropped_by == "child":
            held.clear()
        else:
            has_finished.wait(60)
            assert holds(held[0], 0)

    context = multiprocessing.get_context("fork")
    batches, has_finished = iter(Loader(Filled(12), num_workers=1)), context.Event()
    held = [next(batches).numpy()]
    (process := context.Process(target=child)).start()
    if dropped_by == "child":
        process.join()
    else:
        held.clear()
    collections.deque(batches, maxlen=0)
    has_finished.set()
    process.join()
    assert process.exitcode == 0
    assert all(holds(batch, 0) for batch in held)


def test_a_batch_can_go_through_a_queue_while_numpy_views_it():
    batches, queue = iter(Loader(Filled(12), num_workers=1)), multiprocessing.SimpleQueue()
    batch = next(batches)
    view = batch.numpy()
    queue.put(batch)
    del batch
    collections.deque(batches, maxlen=0)
    assert holds(queue.get(), 0)
    assert holds(view, 0)


def test_buffers_of_sizes_that_no_longer_come_are_freed(new_buffers, monkeypatch):
    monkeypatch.setattr(pool, "_SPARE_BATCHES", 16)
    dataset = Filled(80, lambda index: VALUES << max(5 - index // 4, 0))
    for index, batch in enumerate(Loader(dataset, num_workers=1, collate_fn=lambda x: x[0])):
        assert holds(batch, index)
        if index == 70:
            largest = max(new_buffers())
    assert largest < 2 * 4 * VALUES


def test_only_so_much_is_kept_between_epochs_and_nothing_after_close(new_buffers, monkeypatch):
    monkeypatch.setattr(pool, "_MAX_IDLE_BYTES", 3 * 4 * VALUES)
    with Loader(Filled(10), num_workers=1) as loader:
        list(loader)
        assert len(new_buffers()) == 3
    assert not new_buffers()


def test_no_tensor_is_in_dev_shm():
    def collate(samples):
        batch = data.default_collate(samples), torch.ones(3), tv_tensors.Image(torch.ones(3, 9, 9))
        return batch, any(tensor.is_shared() for tensor in batch)

    [(batch, was_shared)] = Loader(Filled(2), 2, num_workers=1, collate_fn=collate)
    assert not was_shared
    assert not any(tensor.is_shared() for tensor in batch)


def test_a_scripts_own_way_to_collate_tensors_is_kept(monkeypatch):
    functions = data.default_collate.__globals__["default_collate_fn_map"]
    monkeypatch.setitem(functions, torch.Tensor, lambda batch, **_: len(batch))
    assert list(Loader(Filled(3), 2, num_workers=1)) == [2, 1]


def test_samples_of_different_sizes_raise_torchs_error():
    with pytest.raises(RuntimeError, match="stack expects each tensor to be equal size"):
        list(Loader(Filled(2, lambda index: VALUES + index), 2, num_workers=1))


def test_a_batch_that_cannot_be_pickled_raises():
    with pytest.raises(TypeError, match="cannot pickle"):
        list(Loader(range(2), num_workers=1, collate_fn=lambda _: threading.Lock()))


def test_a_killed_worker_is_named_and_its_batches_stay_whole():
    def values(index):
        if index == 6:
            os.kill(os.getpid(), signal.SIGKILL)
        return VALUES

    kept = []
    with pytest.raises(RuntimeError, match=r"worker \(pid.*(Killed|exited unexpectedly)"):
        kept.extend(Loader(Filled(9, values), num_workers=1))
    assert kept
    assert all(map(holds, kept, range(6)))
    kept.clear()


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's malloc is tuned")
def test_a_workers_samples_reuse_their_pages():
    def count_faults(_):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        samples = [torch.ones(150_000) for _ in range(160)]
        samples.clear()
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    faults = list(Loader(range(5), num_workers=1, collate_fn=count_faults))
    assert sum(faults[1:]) < 160 * 600_000 // resource.getpagesize() // 3


@pytest.mark.slow
@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_workers_that_are_not_forked_reuse_buffers_too(method, new_buffers):
    loader = Loader(Stream(), num_workers=1, multiprocessing_context=method)
    found = [(holds(batch, index), buffer_of(batch)) for index, batch in enumerate(loader)]
    assert [is_right for is_right, _ in found] == [True] * 40
    assert len(set(found)) < 12
    assert not new_buffers()  # The next workers could not inherit them.
