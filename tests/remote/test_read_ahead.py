"""What is fetched ahead, and what the statistics say of it."""

import itertools
import json
import time

import numpy as np
import pytest
from helpers import SMALL, assert_same, write
from served import COUNT, KINDS, X, Y, epoch

import turboloader
from turboloader import Array, Arrays, ImageFiles, Loader
from turboloader._io.remote import client
from turboloader._native import read_ahead


@pytest.mark.parametrize(
    ("name", "shuffle"),
    [
        *((x, True) for x in ("tars", "photos", "flat.h5", "blobs.h5", "v3.zarr", "shards.zarr")),
        *((x, "chunks") for x in ("big.zarr", "bare.zarr", "gzip é.h5", "a.tar.gz")),
    ],
)
def test_an_epoch_fetches_its_samples_once_and_many_at_a_time(root, server, name, shuffle):
    source = turboloader.open(f"{server.url}/{name}", KINDS.get(name))
    path = root / "bucket" / name
    stored = sum(each.stat().st_size for each in [path, *path.rglob("*")] if each.is_file())
    server.forget()
    server.latency = 0.05
    epoch(source, shuffle, num_workers=1)
    assert server.bytes_sent <= 1.1 * stored
    assert server.most_in_flight >= min(3, len(server.requests))  # Neighbours may be merged.


def test_neighbours_are_merged_and_memory_is_bounded(server, monkeypatch):
    source = turboloader.open(f"{server.url}/x.npy")
    server.forget()
    loader = Loader(source, 32)
    list(loader)
    assert loader.stats()["requests"] == len(server.requests) < COUNT / 4
    assert loader.stats()["bytes_fetched"] == server.bytes_sent

    monkeypatch.setattr(read_ahead, "_MAX_BYTES", 10 * X[0].nbytes)
    server.forget()
    batches = iter(Loader(source, 2, True, prefetch_factor=1))
    next(batches)
    time.sleep(0.5)
    assert server.bytes_sent < 30 * X[0].nbytes


def test_whole_objects_of_unknown_size_keep_to_the_memory_bound(server, tmp_path, monkeypatch):
    monkeypatch.setattr(read_ahead, "_MAX_BYTES", 2**24)
    server.root = tmp_path
    write(tmp_path / "a.jpg", bytes(2**21))
    source = ImageFiles([f"{server.url}/a.jpg?n={n}" for n in range(200)], fields=Array("image"))
    batches = iter(Loader(source, 2))
    next(batches)
    time.sleep(1)
    # Beyond the bound, each of 32 threads may ask for one object, and the workers for theirs.
    assert server.bytes_sent < 2**24 + (32 + 32) * 2**21


@pytest.mark.parametrize(
    ("warm", "cold"),
    [((0.5, 9999), (2, 9999)), ((2, 8), (2, 9999)), ((2, 0), (20, 0))],
    ids=["another thread reads a disk", "the CPU is slow", "no blocks are counted"],
)
def test_only_slow_storage_starts_the_local_read_ahead(root, monkeypatch, warm, cold):
    def pretend(slowness, new_blocks):
        monkeypatch.setattr(turboloader._core.BatchResult, "read_slowness", slowness)
        monkeypatch.setattr(read_ahead, "_blocks_read", itertools.count(step=new_blocks).__next__)

    submitted, real = [], turboloader._core.ReadAhead

    class Watched(real):
        def submit(self, batch, indices):
            submitted.append(batch)
            super().submit(batch, indices)

    sources = [turboloader.open(root / "bucket" / x) for x in ("photos", "tars", "v3.zarr")]
    monkeypatch.setattr(turboloader._core, "ReadAhead", Watched)
    pretend(*warm)
    expected = list(map(epoch, sources))
    assert not submitted
    pretend(*cold)
    assert_same(list(map(epoch, sources)), expected)
    assert submitted == [3, 4, 5] * 3

    drawn = []
    sampler = (drawn.append(n) or n for n in range(COUNT))
    list(itertools.islice(Loader(sources[2], 1, sampler=sampler, prefetch_factor=2), 6))
    assert len(drawn) <= 10


def test_a_sampler_is_followed_and_a_run_resumes(root, server):
    def loader(at):
        return Loader(f"{at}/shards.zarr", 8, sampler=[n * 5 % COUNT for n in range(60)])

    first, second = loader(server.url), loader(server.url)
    batches = list(itertools.islice(first, 3))
    second.load_state_dict(first.state_dict())
    assert_same([*batches, *second], list(loader(root / "bucket")))


def test_stats_say_what_the_limit_is(root, server):
    def said(source, pause=0, **arguments):
        loader = Loader(source, 16, True, **arguments)
        for _ in loader:
            time.sleep(pause)
        assert json.loads(json.dumps(loader.stats())) == loader.stats()
        return loader.stats()["limit"], str(loader.stats())

    remote, server.latency = turboloader.open(f"{server.url}/x.npy"), 0.2
    limit, text = said(remote)
    assert limit == "read"
    assert all(
        x in text for x in ("96 samples", "the loop waited", "is reading", "disk_cache_bytes=")
    )
    photos = root / "bucket/photos"
    assert said(photos, transform=turboloader.transforms.Resize(700, "lanczos"))[0] == "transform"
    assert said(photos, transform=SMALL | (lambda x: time.sleep(0.01) or x))[0] == "python"
    assert said(Arrays(y=Y), pause=0.4)[1].endswith("Loading is not the limit.")


def test_the_first_batches_do_not_wait_behind_later_ones(server, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "MAX_IN_FLIGHT", 8)
    server.root, server.latency = tmp_path, 0.02
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", "uint8", (8000, 2**15))  # It is sparse.
    loader = Loader(turboloader.open(f"{server.url}/x.npy"), 32, True, output="numpy")
    for _ in range(3):
        server.forget()
        list(itertools.islice(loader, 8))
        assert 200 < len(server.requests) < 800  # These are 256 rows, of 2,048 asked for at once.
