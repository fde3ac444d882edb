"""Batches arrive on the GPU, from any source, and are safe there."""

import collections
import dataclasses
import gc
import itertools
import pickle
import time

import numpy as np
import pytest
import torch
from gpus import check_like_cpu, needs_gpu, to_cpu
from helpers import TRAIN, assert_same, run_python, write, write_image
from writers import write_tar

from turboloader import Array, Arrays, DataError, ImageFolder, Index, Loader
from turboloader import transforms as T
from turboloader._cli import main
from turboloader._cli.bench import contenders
from turboloader._cli.bench.workload import Workload
from turboloader._gpu.gpu import gpu_of
from turboloader._util import devices

Pair = collections.namedtuple("Pair", "x names")


@dataclasses.dataclass(frozen=True)
class Record:
    x: torch.Tensor


class Graph:
    """As the batches of graph libraries do, it moves itself."""

    def __init__(self, x):
        self.x = x

    def to(self, device):
        return Graph(self.x.to(device))


class Counting(torch.utils.data.IterableDataset):
    def __iter__(self):
        return ({"x": torch.full((3,), n), "name": str(n)} for n in range(10))


def rows(count=64, width=2**14):
    return np.random.default_rng(0).random((count, width), np.float32)


def keep_busy(milliseconds):
    torch.cuda._sleep(milliseconds * 2_000_000)


@pytest.mark.filterwarnings("ignore:.*no accelerator is found")
def test_every_kind_of_field_and_data_set(any_gpu, folder, tmp_path):
    arrays = Arrays(x=rows(), y=np.arange(64), z=rows(width=3).astype(np.complex64))
    assert check_like_cpu(arrays, shuffle=True)["bytes_uploaded"] == 64 * (2**16 + 8 + 24)
    check_like_cpu(arrays, None, fields=["y", Index()])
    check_like_cpu(folder, fields={"a": "image", "b": "path", "c": "label"}, transform=TRAIN)
    check_like_cpu(folder, transform=TRAIN, num_workers=0)
    check_like_cpu(folder, collate_fn=list)
    tar = write_tar(tmp_path / "a.tar", [(f"{n}.bin", b"x" * 9000 * n) for n in range(1, 9)])
    check_like_cpu(tar, fields=[Array("bin", "uint8", pad=0), "__key__"])
    check_like_cpu(torch.utils.data.TensorDataset(torch.arange(20), torch.ones(20, 2)))
    samples = [(torch.full((2,), n), n, str(n)) for n in range(20)]
    for workers in (0, 2):
        check_like_cpu(torch.utils.data.Subset(samples, range(20)), num_workers=workers)
        check_like_cpu(Counting(), num_workers=workers, collate_fn=tuple)


def test_containers_keep_their_types(any_gpu):
    def collate(samples):
        x = torch.stack(samples)
        return collections.UserDict(pair=Pair(x, ["a"]), record=Record(x), graph=Graph(x))

    [batch] = Loader(Arrays(x=rows(4)), 4, collate_fn=collate, device="cuda")
    assert type(batch) is collections.UserDict
    assert list(map(type, batch.values())) == [Pair, Record, Graph]
    assert_same(to_cpu([each.x for each in batch.values()]), [torch.from_numpy(rows(4))] * 3)


class Frozen(collections.abc.Mapping):
    def __init__(self, items):
        self._items = items

    def __getitem__(self, key):
        return self._items[key]

    def __iter__(self):
        return iter(self._items)

    def __len__(self):
        return len(self._items)


class Tagged(list):
    def __init__(self, x, tag):
        super().__init__([x])
        self.tag = tag


@dataclasses.dataclass
class Unfinished:
    x: torch.Tensor
    later: int = dataclasses.field(init=False)


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_unusual_containers_and_tensors(any_gpu):
    def collate(samples):
        x = torch.stack(samples)
        packed = torch.nn.utils.rnn.pack_sequence([x, x[:1]])
        return (
            Frozen({"x": x}),
            Tagged(x, 7),
            Unfinished(x),
            packed,
            torch.nested.nested_tensor([x]),
        )

    [batch] = Loader(Arrays(x=rows(4)), 4, collate_fn=collate, device="cuda")
    frozen, tagged, unfinished, packed, nested = batch
    assert (type(frozen), tagged.tag, packed.batch_sizes.device.type) == (Frozen, 7, "cpu")
    found = [frozen["x"], tagged[0], unfinished.x, nested[0], packed.data[[0, 2, 3, 4]]]
    assert_same(to_cpu(found), [torch.from_numpy(rows(4))] * 5)


def test_a_batch_that_was_sent_ahead_under_inference_mode_can_be_trained_on(any_gpu):
    batches = iter(Loader(Arrays(x=rows()), 2, device="cuda"))
    with torch.inference_mode():
        for _ in range(3):
            next(batches)
            time.sleep(0.05)
    assert not next(batches).is_inference()


@needs_gpu
def test_a_collate_fn_may_fill_one_pinned_buffer_again_and_again():
    buffer = torch.empty(2, 2**14).pin_memory()
    loader = Loader(Arrays(x=rows()), 2, collate_fn=lambda x: torch.stack(x, out=buffer), device=0)
    with gpu_of(loader.device).on_our_stream():
        keep_busy(50)
    assert_same(to_cpu(list(loader)), list(torch.from_numpy(rows()).split(2)))


def test_break_resume_and_two_live_passes(any_gpu, folder):
    def make(device):
        return Loader(folder, 2, True, transform=TRAIN, seed=5, device=device)

    on_cpu, loader = make(None), make("cuda")
    first, second, third = (list(on_cpu) for _ in range(3))
    assert_same(to_cpu(list(itertools.islice(loader, 3))), first[:3])
    resumed = pickle.loads(pickle.dumps(make("cuda")))
    resumed.load_state_dict(loader.state_dict())
    assert_same(to_cpu(list(resumed)), first[3:])
    assert_same(
        to_cpu(list(zip(loader, loader, strict=True))), list(zip(second, third, strict=True))
    )
    assert loader.stats()["samples"] == 6 + 42


def test_an_error_waits_for_its_batch_and_loses_no_other(any_gpu, tmp_path):
    paths = [write_image(tmp_path / f"{n}.jpg", (90, 90), n) for n in range(6)]
    write(paths[2], b"no image")
    found, expected = (iter(Loader(paths, device=device)) for device in ("cuda", None))
    for number in range(6):
        if number == 2:
            for each in (found, expected):
                with pytest.raises(DataError, match=r"2\.jpg"):
                    next(each)
        else:
            assert_same(to_cpu(next(found)), next(expected))


def test_another_of_torchs_devices(folder):
    mix = T.MixUp(num_classes=3)
    images, labels = next(
        iter(Loader(folder, 4, transform=TRAIN, device="meta", batch_transform=mix))
    )
    assert (images.device.type, images.shape, labels.shape) == ("meta", (4, 3, 32, 32), (4, 3))


def test_the_benchmarks_contenders_can_be_sent_to_their_processes(tmp_path):
    write_image(tmp_path / "class" / "a.jpg")
    workload = Workload.plan(str(tmp_path), device="cuda")
    racing = pickle.loads(
        pickle.dumps([contenders.ours(workload), *contenders.usual_peers(workload)])
    )
    assert [each.name[:6] for each in racing] == ["turbol", "torch ", "nvJPEG"]


def test_it_says_what_is_missing(folder, monkeypatch, capsys):
    for arguments, kind, message in [
        ({"device": "gpu"}, ValueError, "such as 'cuda', not 'gpu'"),
        ({"device": 1.5}, TypeError, "such as 'cuda'"),
        ({"device": "cuda", "output": "numpy"}, ValueError, "NumPy arrays cannot be on cuda"),
    ]:
        with pytest.raises(kind, match=message):
            Loader(folder, **arguments)
    monkeypatch.setattr(torch.version, "cuda", "12.8")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with pytest.raises(ValueError, match=r"no 'cuda:2': torch finds 2 GPU"):
        Loader(folder, device=2)
    monkeypatch.setattr(devices, "_version", lambda package: (1, 1))
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'cuda-core\[cu12\]==1\.2\.\*'"):
        Loader(folder, device="cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(
        RuntimeError, match=r"needs an NVIDIA GPU.*also needs the package cuda-core"
    ):
        Loader(folder, device="cuda")
    assert main(["bench", "--device", "cuda"]) == 1
    assert "error: device='cuda' needs an NVIDIA GPU" in capsys.readouterr().err
    monkeypatch.setattr(torch.version, "cuda", None)
    with pytest.raises(RuntimeError, match="needs a build of torch for CUDA"):
        Loader(folder, device=torch.device("cuda"))


@needs_gpu
@pytest.mark.parametrize("own_stream", [False, True])
@pytest.mark.parametrize("kind", ["images", "arrays"])
def test_a_slow_consumer_reads_each_batch_long_after_letting_go(folder, own_stream, kind):
    dataset = {"images": folder, "arrays": Arrays(x=rows(), y=np.arange(64))}[kind]
    arguments = {"transform": TRAIN if kind == "images" else None, "seed": 0, "shuffle": True}
    arguments["fields"] = "image" if kind == "images" else "x"
    on_cpu, loader = (Loader(dataset, 2, device=device, **arguments) for device in (None, "cuda"))
    copies = []
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        for _ in range(2):
            for batch in loader:
                keep_busy(5)
                copies.append(batch.clone())
                del batch
        assert_same(to_cpu(copies), [*on_cpu, *on_cpu])


@needs_gpu
def test_a_slow_copy_is_waited_for_and_keeps_its_source(folder):
    for dataset, arguments in ((folder, {"transform": TRAIN}), (Arrays(x=rows()), {})):
        loader, copies = Loader(dataset, 2, seed=0, device="cuda", **arguments), []
        for batch in loader:
            copies.append(torch.utils._pytree.tree_map(torch.clone, batch))
            with gpu_of(torch.device("cuda")).on_our_stream():
                keep_busy(5)
        assert_same(to_cpu(copies), list(Loader(dataset, 2, seed=0, **arguments)))


@needs_gpu
def test_a_second_stream_joins_in_only_while_the_gpu_is_behind(folder, monkeypatch):
    gpu, streams = gpu_of(torch.device("cuda")), set()
    launch = gpu.launch
    source = ImageFolder(folder).subset(list(range(21)) * 2)

    def check(busy, after_each):
        def noting_launch(stream, *arguments):
            streams.add(stream)
            keep_busy(busy)
            launch(stream, *arguments)

        monkeypatch.setattr(gpu, "launch", noting_launch)
        batches = []
        for batch in Loader(source, 2, transform=TRAIN, seed=0, device="cuda"):
            batches.append(batch)
            after_each()
        assert_same(to_cpu(batches), list(Loader(source, 2, transform=TRAIN, seed=0)))
        return streams

    assert check(0, torch.cuda.synchronize) == {0}
    assert check(10, lambda: None) == {0, 1}


@needs_gpu
def test_held_batches_outlive_their_loader(folder):
    with Loader(folder, 4, transform=TRAIN, seed=0, device="cuda") as loader:
        held = list(loader)
        list(loader)
    del loader
    gc.collect()
    torch.cuda.empty_cache()
    list(Loader(folder, 4, transform=TRAIN, seed=1, device="cuda"))
    assert_same(to_cpu(held), list(Loader(folder, 4, transform=TRAIN, seed=0)))


@needs_gpu
def test_a_consumer_that_never_waits_holds_few_batches():
    loader = Loader(Arrays(x=rows(400, 2**16)), 4, device="cuda")
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    for _ in loader:
        keep_busy(3)
    assert torch.cuda.memory_reserved() - before <= 10 * 2**20


@needs_gpu
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_nothing_waits_for_the_consumers_stream(folder):
    mix = T.RandomChoice([T.MixUp(num_classes=3), T.CutMix(num_classes=3)])
    loader = Loader(folder, 2, transform=TRAIN, batch_transform=mix, device="cuda")
    list(loader)
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert len(list(loader)) == 11
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_gpu
@pytest.mark.parametrize("part", [slice(None), slice(1, None)])
def test_pin_memory_alone_guards_the_users_own_copies(folder, part):
    copies = []
    for batch in Loader(Arrays(x=rows()), 2, pin_memory=True):
        assert batch.is_pinned()
        keep_busy(5)
        copies.append(batch[part].cuda(non_blocking=True))
    assert_same(to_cpu(copies), [each[part] for each in torch.from_numpy(rows()).split(2)])

    transform = T.Resize((80, 80)) | T.ToTensor(channels_last=True)
    found = list(Loader(folder, 8, transform=transform, pin_memory=True))
    assert_same(found, list(Loader(folder, 8, transform=transform)))
    assert all(x.is_pinned() for batch in found for x in batch)
    assert found[0][0].is_contiguous(memory_format=torch.channels_last)


@needs_gpu
def test_the_interpreter_exits_in_the_middle_of_a_pass(folder):
    script = """
        import sys, turboloader
        from turboloader import transforms as T
        loader = turboloader.Loader(sys.argv[1], 2, transform=T.Resize((9, 9)), device="cuda")
        batches = iter(loader)
        print(next(batches)[0].device)
    """
    assert run_python(script, folder) == "cuda:0\n"
