"""JAX runs in processes of its own, since its threads do not go with the forks of other tests."""

import concurrent.futures
import json
import textwrap

import numpy as np
import pytest
from gpus import check_like_cpu
from helpers import assert_same, run_python
from servers import free_ports

from turboloader import Loader
from turboloader import transforms as T

PRELUDE = """
import json, sys, jax, numpy as np, pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from turboloader import Arrays, Loader, transforms as T

def by_batch():
    return NamedSharding(Mesh(np.array(jax.devices()), "batch"), PartitionSpec("batch"))
"""


def run_with_jax(code, *arguments):
    devices = {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    return run_python(PRELUDE + textwrap.dedent(code), *arguments, env=devices)


def test_batches_are_numpys_without_a_copy_and_without_torch(folder):
    code = """
    addresses = []
    def note(batch):
        addresses.append(batch[0].ctypes.data)
        return batch
    def batches(output, dtype="float32"):
        transform = T.RandomResizedCrop(32) | T.ToTensor(dtype, layout="HWC")
        return list(Loader(sys.argv[1], 4, True, fields=["image", "label", "path"], seed=0,
                           transform=transform, batch_transform=note, output=output))
    kept = batches("jax")
    assert [images.unsafe_buffer_pointer() for images, *_ in kept] == addresses
    for ours, halved, plain in zip(kept, batches("jax", "bfloat16"), batches("numpy"), strict=True):
        assert isinstance(ours[0], jax.Array) and isinstance(ours[1], jax.Array)
        assert all(map(np.array_equal, ours, plain)) and type(ours[2]) is list
        assert halved[0].dtype == "bfloat16" and (halved[0] == ours[0].astype("bfloat16")).all()
    print("torch" in sys.modules)
    """
    assert run_with_jax(code, folder) == "False\n"


def test_devices_shardings_and_what_cannot_go_there():
    code = """
    def first(size=4, x=np.arange(8), **arguments):
        return next(iter(Loader(Arrays(x=x), size, **{"output": "jax", **arguments})))
    assert first(device=jax.devices()[1]).devices() == {jax.devices()[1]}
    print([x.data.tolist() for x in first(device=by_batch()).addressable_shards])
    targets = lambda x: (x, [{"boxes": np.ones((n, 4))} for n in x], np.float32(0.5))
    x, boxes, weight = first(device=by_batch(), batch_transform=targets)
    assert [len(each.devices()) for each in (x, boxes[1]["boxes"], boxes[2]["boxes"], weight)] == [
        2, 1, 1, 1
    ]
    with pytest.raises(ValueError, match="drop_last=True"):
        first(3, device=by_batch())
    with pytest.raises(OverflowError, match="jax_enable_x64"):
        first(x=np.arange(8) << 31)
    with pytest.raises(TypeError, match="jax.Device"):
        first(device="cuda")
    with pytest.raises(ValueError, match="output='jax'"):
        first(device=jax.devices()[0], output="numpy")
    """
    assert "[[0, 1], [2, 3]]" in run_with_jax(code).splitlines()


@pytest.mark.slow
def test_processes_load_their_parts_of_one_global_batch():
    code = """
    jax.distributed.initialize(address := f"127.0.0.1:{sys.argv[1]}", 2, int(sys.argv[2]),
                               coordinator_bind_address=address)
    loader = Loader(Arrays(x=np.arange(24)), 4, True, distributed=True, output="jax",
                    device=by_batch())
    batches = list(loader)
    assert [batch.shape for batch in batches] == [(8,)] * 3
    everywhere = NamedSharding(by_batch().mesh, PartitionSpec())
    with pytest.raises(ValueError, match="the same rows"):
        list(Loader(loader.dataset, 4, distributed=True, output="jax", device=everywhere))
    print(json.dumps([n for x in batches for y in x.addressable_shards for n in y.data.tolist()]))
    """
    [port] = free_ports(1)
    with concurrent.futures.ThreadPoolExecutor() as threads:
        printed = threads.map(lambda rank: run_with_jax(code, port, rank), range(2))
    seen = [n for each in printed for n in json.loads(each.splitlines()[-1])]
    assert sorted(seen) == list(range(24))


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"output": "torch"},
        {"batch_transform": T.CutMix(num_classes=3)},
        {"sample_transform": lambda sample, rng: sample},
    ],
)
@pytest.mark.parametrize("before", [T.RandomHorizontalFlip(), T.Lambda(np.flipud)])
def test_the_layout_hwc_changes_only_the_axes(folder, before, arguments):
    def build(layout):
        steps = (
            T.Resize((20, 30)) | before | T.ToTensor(layout=layout) | T.Normalize(0.5, (1, 2, 3))
        )
        return Loader(folder, 7, transform=steps, seed=0, **{"output": "numpy", **arguments})

    for (last, labels), (first, expected) in zip(build("HWC"), build("CHW"), strict=True):
        assert np.asarray(last).flags.c_contiguous
        assert_same(np.asarray(last), np.asarray(first).transpose(0, 2, 3, 1))
        assert_same(labels, expected)
    assert build("HWC").preview().tobytes() == build("CHW").preview().tobytes()


def test_a_gpu_gives_the_layout_hwc_too(folder, any_gpu):
    steps = T.Resize((20, 30)) | T.ToTensor(layout="HWC")
    check_like_cpu(folder, transform=steps)


def test_no_callable_may_follow_the_layout_hwc(folder):
    with pytest.raises(ValueError, match="must come before ToTensor"):
        Loader(folder, transform=T.ToTensor(layout="HWC") | np.flipud)
