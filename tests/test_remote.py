"""Data behind URLs gives the batches that it gives on disk, or a clear error."""

import gzip
import itertools
import json
import pickle
import shutil
import signal
import subprocess
import sys
import time
import traceback
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import s3fs
import torch
import zarr
from helpers import SMALL, TRAIN, assert_same, encode, picture, run_python, write, write_image
from servers import WEED, HttpServer, seaweedfs
from writers import example, framed, write_hdf5, write_hdf5_blobs, write_tar

import turboloader
from turboloader import Array, Arrays, DataError, Image, ImageFiles, Loader, Raw, Windows
from turboloader._cli import main
from turboloader._remote import replies
from turboloader._supply import ahead

COUNT = 96
X = np.random.default_rng(0).random((COUNT, 4, 1024), np.float32)
Y = np.arange(COUNT)


def write_sidecar(path, payloads):
    sizes = [len(each) + 16 for each in payloads]
    lines = zip(itertools.accumulate([0, *sizes]), sizes, strict=False)
    path.write_text("".join(f"{offset} {size}\n" for offset, size in lines))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """It holds one bucket, with data of every kind. Never change it."""
    root = tmp_path_factory.mktemp("served")
    data = root / "bucket"
    jpegs = [encode(picture((160, 120), n), "JPEG", quality=98) for n in range(COUNT)]
    for n, content in enumerate(jpegs):
        write(data / "photos" / ["a", "b c", "é%#/deep"][n % 3] / f"{n}.jpg", content)
    (data / "tars").mkdir()
    for shard, rows in enumerate(np.split(Y, 3)):
        members = [x for n in rows for x in ((f"{n}.jpg", jpegs[n]), (f"{n}.cls", b"%d" % n))]
        write_tar(data / f"tars/{shard:02}.tar", members)
    noise = [
        (f"{n}.bin", row.tobytes())
        for n, row in enumerate(np.concatenate([X, X / 3, X / 5, X / 7]))
    ]
    write_tar(data / "a.tar.gz", noise, compress=gzip.compress)
    payloads = [example(x=row.tobytes(), y=int(n)) for n, row in enumerate(X)]
    for name in ("plain", "indexed"):
        write(data / f"{name}.tfrecord", framed(payloads))
    write_sidecar(data / "indexed.tfindex", payloads)
    write_hdf5(data / "flat.h5", x=X, y=Y)
    write_hdf5(data / "gzip é.h5", {"compression": "gzip", "chunks": (8, 4, 1024)}, x=X)
    write_hdf5(data / "rare.h5", {"scaleoffset": 0}, y=Y)
    write_hdf5_blobs(data / "blobs.h5", jpegs)
    np.save(data / "x.npy", X)
    for version in (2, 3):
        group = zarr.open_group(data / f"v{version}.zarr", mode="w", zarr_format=version)
        group.create_array("x", data=X, chunks=(1, 4, 1024))
        group.create_array("y", data=np.where(Y < 48, 0, Y), chunks=(8,))  # Half are not written.
    zarr.create_array(data / "shards.zarr", data=X, chunks=(1, 4, 1024), shards=(32, 4, 1024))
    zarr.create_array(data / "big.zarr", data=X, chunks=(8, 4, 1024))
    zarr.create_array(data / "bare.zarr", data=X, chunks=(8, 4, 1024), compressors=None)
    zarr.create_array(data / "text.zarr", shape=(COUNT,), chunks=(8,), dtype=str)[:] = Y.astype(str)
    zarr.consolidate_metadata(data / "v2.zarr")
    shutil.make_archive(data / "v3", "zip", data / "v3.zarr")
    for n in range(1100):
        write(data / "many" / f"{n:04}.jpg", jpegs[0][:700])
    return root


@pytest.fixture
def server(root, monkeypatch, cache):
    monkeypatch.setattr(replies, "PAUSES", (0.001,) * len(replies.PAUSES))
    server = HttpServer(root / "bucket")
    yield server
    server.close()


@pytest.fixture(scope="module")
def s3(root, tmp_path_factory):
    if not WEED.exists():
        pytest.skip("SeaweedFS is not installed; tools/test does that")
    with seaweedfs(tmp_path_factory.mktemp("weed")) as options:
        files = {f"{x.relative_to(root)}": x.read_bytes() for x in root.rglob("*") if x.is_file()}
        s3fs.S3FileSystem(**options).pipe(files)
        yield options


@pytest.fixture(params=["http", "s3", "gs"])
def store(request, root, server):
    """The bucket's URL, and its storage options."""
    if request.param == "s3":
        return "s3://bucket", request.getfixturevalue("s3")
    if request.param == "http":
        return server.url, None
    server.root = root
    return "gs://bucket", {"token": "anon", "project": "none", "endpoint_url": server.url}


def epoch(source, shuffle=True, **arguments):
    images = any(isinstance(field, Image) for field in source._fields.items)
    arguments = {"transform": TRAIN if images else None, "seed": 1, "output": "numpy", **arguments}
    return list(Loader(source, 16, shuffle, **arguments))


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


@pytest.mark.filterwarnings("ignore:.*fall back", "ignore:each compressed chunk")
def test_every_kind_of_data_gives_the_batches_that_it_gives_on_disk(root, store, cache):
    url, options = store
    for name, fields in KINDS.items():
        remote = turboloader.open(f"{url}/{name}", fields, storage_options=options)
        local = turboloader.open(f"{root}/bucket/{name}", fields)
        assert_same(epoch(remote), epoch(local))
        assert_same(remote[-1], local[-1])
        assert remote.locate(3) == local.locate(3).replace(f"{root}/bucket", url)


def test_each_source_takes_urls_and_options(root, store, cache):
    url, options = store

    def sources(at, **options):
        photos = [f"{at}/photos/a/{n}.jpg" for n in (0, 3, 6)]
        tokens = Arrays(x=Raw(f"{at}/x.npy", "uint16", 128), **options)
        return [
            turboloader.ImageFolder(f"{at}/photos", **options),
            ImageFiles(np.array(photos), [1, 2, 3], **options),
            turboloader.HDF5([f"{at}/flat.h5"] * 2, **options).subset(range(50, 150)),
            turboloader.Zarr(f"{at}/v3.zarr", fields="y", **options),
            turboloader.TFRecord(f"{at}/*.tfrecord", raw=True, **options),
            turboloader.WebDataset(f"{at}/tars/01.tar", **options),
            Arrays(x=f"{at}/x.npy", y=Y, **options),
            Windows(tokens, 4096, 3000),
        ]

    pairs = zip(sources(url, storage_options=options), sources(root / "bucket"), strict=True)
    for remote, local in pairs:
        assert_same(epoch(remote, "chunks"), epoch(local, "chunks"))


def test_a_listing_of_more_than_a_thousand_keys_is_complete(store):
    url, options = store
    paths = turboloader.ImageFolder(f"{url}/many", fields="path", storage_options=options)
    assert [paths[n] for n in range(len(paths))] == [f"{url}/many/{n:04}.jpg" for n in range(1100)]


def test_what_is_absent_or_forbidden_is_named(store, server):
    url, options = store
    for name in ("absent.tar", "absent/*.tar", "tars/{01..03}.tar"):
        with pytest.raises(FileNotFoundError, match=f"{url}/(absent|tars/03)"):
            turboloader.open(f"{url}/{name}", storage_options=options)
    source = ImageFiles([f"{url}/photos/a/{n}.jpg" for n in (0, 1)], storage_options=options)
    with pytest.raises(DataError, match=f"{url}/photos/a/1.jpg.*no such object"):
        epoch(source)

    server.fault = lambda request: 403
    options = options | {"secret": "wrong"} if url.startswith("s3") else options
    with pytest.raises(PermissionError, match=f"answered 403.*credentials.*{url}/flat.h5"):
        turboloader.open(f"{url}/flat.h5", storage_options=options)


@pytest.mark.parametrize("fault", ["reset", "short", "stall", 429, 503])
def test_passing_faults_are_tried_again(root, server, monkeypatch, fault):
    monkeypatch.setattr(replies, "SILENT_SECONDS", 0.5)
    seen = set()

    def once_for_some(request):
        key = (request.path, request.headers.get("range"))
        is_due = key not in seen and (fault != "stall" or len(seen) % 25 == 3)
        seen.add(key)
        return fault if is_due else None

    server.fault = once_for_some
    for name in ("tars/00.tar", "photos", "flat.h5", "v3.zarr"):
        assert_same(
            *(epoch(turboloader.open(f"{at}/{name}")) for at in (server.url, root / "bucket"))
        )


@pytest.mark.parametrize("protocol", ["http", "s3"])
@pytest.mark.parametrize(("fault", "attempts"), [("reset", 7), (503, 7), (403, 1)])
def test_a_lasting_fault_is_raised_after_one_layer_of_attempts_and_skips_nothing(
    root, server, protocol, fault, attempts
):
    server.root = root
    anonymous = {"anon": True, "endpoint_url": server.url}
    url, options = ("s3:/", anonymous) if protocol == "s3" else (server.url, None)
    source = ImageFiles([f"{url}/bucket/photos/a/{n}.jpg" for n in (0, 3)], storage_options=options)
    server.fault = lambda request: fault if request.path.endswith("3.jpg") else None
    with pytest.raises(OSError, match=r"cannot read .*a/3\.jpg"):
        epoch(source, on_error="skip")
    assert sum(request.path.endswith("3.jpg") for request in server.requests) == attempts


def test_a_server_that_ignores_ranges_serves_small_objects_and_is_named_for_large(root, server):
    server.fault = lambda request: "whole"
    assert_same(*(epoch(turboloader.open(f"{at}/tars")) for at in (server.url, root / "bucket")))
    with pytest.raises(OSError, match="ignores Range"):
        turboloader.open(f"{server.url}/a.tar.gz")


@pytest.mark.parametrize("name", ["tars/00.tar", "flat.h5", "x.npy", "shards.zarr"])
@pytest.mark.parametrize("length", [None, 5000])
def test_an_object_that_is_replaced_during_an_epoch_is_an_error(
    root, server, tmp_path, monkeypatch, name, length
):
    monkeypatch.setattr(ahead, "_SAMPLES", 1)
    server.root = shutil.copytree(root / "bucket", tmp_path / "own", ignore=lambda *_: ["many"])
    source = turboloader.open(f"{server.url}/{name}")
    batches = iter(
        Loader(
            source,
            1,
            transform=SMALL if "tar" in name else None,
            prefetch_factor=1,
            fields="jpg" if "tar" in name else None,
        )
    )
    next(batches)
    path = server.root / name
    path = path / "c/0/0/0" if path.is_dir() else path
    path.write_bytes(path.read_bytes()[::-1][:length])
    with pytest.raises(DataError, match="has changed since"):
        list(batches)


def test_an_index_is_kept_until_its_object_changes(root, server, tmp_path):
    server.root = tmp_path
    for count in (30, 20):
        path = write_tar(tmp_path / "a.tar", [(f"{n}.bin", X[n].tobytes()) for n in range(count)])
        for is_first in (True, False):
            server.forget()
            assert len(turboloader.WebDataset(f"{server.url}/a.tar")) == count
            assert server.bytes_sent / path.stat().st_size == pytest.approx(int(is_first), abs=0.02)


def test_a_tfrecord_with_an_index_beside_it_is_not_read_through(root, server, tmp_path):
    server.root, content = tmp_path, (root / "bucket/indexed.tfrecord").read_bytes()
    sidecar = (root / "bucket/indexed.tfindex").read_bytes()
    for n, (suffix, text, is_used) in enumerate(
        [
            (".tfindex", sidecar, True),
            (".tfrecord.idx", sidecar.replace(b"\n", b"\r\n"), True),
            (".idx", sidecar[: sidecar.rindex(b"\n", 0, -1)], False),
            (".idx", b"\x00\xff" + sidecar, False),
        ]
    ):
        write(tmp_path / f"{n}.tfrecord", content)
        write(tmp_path / f"{n}{suffix}", text)
        server.forget()
        source = turboloader.TFRecord(f"{server.url}/{n}.tfrecord", fields="y")
        assert (server.bytes_sent < len(content) / 4) == is_used
        assert_same(np.concatenate(epoch(source, False)), Y)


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
    assert server.most_in_flight >= 3


def test_neighbours_are_merged_and_memory_is_bounded(server, monkeypatch):
    source = turboloader.open(f"{server.url}/x.npy")
    server.forget()
    loader = Loader(source, 32)
    list(loader)
    assert loader.stats()["requests"] == len(server.requests) < COUNT / 4
    assert loader.stats()["bytes_fetched"] == server.bytes_sent

    monkeypatch.setattr(ahead, "_MAX_BYTES", 10 * X[0].nbytes)
    server.forget()
    batches = iter(Loader(source, 2, True, prefetch_factor=1))
    next(batches)
    time.sleep(0.5)
    assert server.bytes_sent < 30 * X[0].nbytes


@pytest.mark.parametrize("name", ["tars", "photos", "flat.h5", "v3.zarr", "shards.zarr"])
def test_with_the_disk_cache_later_epochs_and_runs_fetch_no_data(root, server, name):
    def remote():
        return turboloader.open(f"{server.url}/{name}", disk_cache_bytes=10**8)

    local, source = turboloader.open(root / "bucket" / name), remote()
    assert_same(epoch(source), epoch(local))
    server.forget()
    assert_same(epoch(source, seed=2), epoch(local, seed=2))
    assert all(
        request.path.endswith("zarr.json") or "/y/c/" in request.path for request in server.requests
    )
    source = remote()
    server.forget()
    assert_same(epoch(source), epoch(local))
    assert server.bytes_sent <= len(server.requests)


def test_the_disk_cache_is_bounded_and_never_gives_old_or_damaged_bytes(server, cache, tmp_path):
    server.root = tmp_path

    def check(limit=10**8):
        for name in ("photos", "a.tar"):
            remote = turboloader.open(f"{server.url}/{name}", disk_cache_bytes=limit)
            assert_same(epoch(remote), epoch(turboloader.open(tmp_path / name)))

    for seed in (0, 100, 200):
        paths = [write_image(tmp_path / f"photos/{n}.jpg", (90, 90), seed + n) for n in range(20)]
        write_tar(tmp_path / "a.tar", [(path.name, path.read_bytes()) for path in paths])
        check(60_000 if seed == 0 else 10**8)
        if seed == 0:
            assert 30_000 < sum(x.stat().st_size for x in cache.glob("remote-v1/*")) <= 60_000
    for path in cache.glob("remote-v1/*.notes"):
        path.write_bytes(bytes(x ^ (n % 999 == 7) for n, x in enumerate(path.read_bytes())))
    check()


READER = """
import sys, turboloader
source = turboloader.open(sys.argv[1], "x", disk_cache_bytes=10**8)
for batch in turboloader.Loader(source, 4, True, output="numpy", num_workers=int(sys.argv[2])):
    print(flush=True)
"""


def reader(url, workers=2):
    command = [sys.executable, "-c", READER, url, str(workers)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_processes_share_the_disk_cache_and_may_be_killed(root, server):
    url, server.latency = f"{server.url}/flat.h5", 0.02
    for process in [reader(url) for _ in range(2)]:
        process.stdout.readline()
        process.kill()
        process.communicate()
    assert reader(url).communicate() == ("\n" * 24, "")
    source = turboloader.open(url, "x", disk_cache_bytes=10**8)
    server.forget()
    assert_same(np.concatenate(epoch(source, False)), X)
    assert not server.requests


@pytest.mark.parametrize(
    ("name", "after", "workers"),
    [("flat.h5", 0, 2), ("plain.tfrecord", 3, 2), ("v3.zarr", None, 2), ("v3.zarr", None, 0)],
)
def test_ctrl_c_is_prompt_during_a_stalled_request(server, name, after, workers):
    def stalls(request):
        return "/x/c/" in request.path if after is None else len(server.requests) > after

    server.fault = lambda request: "stall" if stalls(request) else None
    process = reader(f"{server.url}/{name}", workers)
    deadline = time.monotonic() + 60
    while not (server.requests and stalls(server.requests[-1])) and time.monotonic() < deadline:
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=10)[1].endswith("KeyboardInterrupt\n")  # Requests wait 30 s.


def test_secrets_are_sent_and_never_shown(server, cache, capsys):
    def signed(name, signature="SECRET"):
        return f"{server.url.replace('//', '//me:SECRET@')}/{name}?id=7&X-Amz-Signature={signature}"

    server.fault = lambda x: None if "SECRET" in x.query and "authorization" in x.headers else 403
    shown = [Raw(signed("a.bin"), "uint8")]
    for name in ("tars/{00..01}.tar", "v3.zarr", "photos"):
        source = turboloader.open(signed(name), disk_cache_bytes=10**7)
        loader = Loader(source, 8, collate_fn=len)
        next(iter(loader))
        shown += [repr(source), source.locate(0), loader.state_dict(), loader.stats()]
        Loader(turboloader.open(signed(name, "SECRET2")), 8).load_state_dict(loader.state_dict())
    shown += [ImageFiles([signed("photos/a/0.jpg")], fields="path")[0], *cache.rglob("*")]
    shown += [path.read_bytes() for path in cache.rglob("*") if path.is_file()]
    assert [main([verb, signed("tars/00.tar")]) for verb in ("inspect", "index")] == [0, 0]
    shown.append(capsys.readouterr())
    for fault in (404, 403, 500, "reset"):
        server.fault = lambda request, fault=fault: fault
        for attempt in (turboloader.open, lambda url: ImageFiles([url])[0]):
            with pytest.raises((OSError, DataError), match=r"a\.jpg") as raised:
                attempt(signed("a.jpg"))
            shown.append(traceback.format_exception(raised.value))
    assert "SECRET" not in str(shown)
    assert f"+{source._mounts.stores.popitem()[0]}" not in str(shown)


def test_urls_that_differ_only_in_their_query_are_not_confused(server):
    for key in ("token", "sku", "st", "X-Amz-Signature"):
        source = ImageFiles([f"{server.url}/photos/a/0.jpg?{key}={n}" for n in range(3)])
        server.forget()
        epoch(source)
        assert sorted(request.query for request in server.requests) == [
            f"{key}={n}" for n in range(3)
        ]


def test_the_disk_cache_tells_endpoints_apart(tmp_path, cache):
    paths = [write_image(tmp_path / f"{n}/b/a.png", seed=n) for n in (0, 1)]
    servers = [HttpServer(path.parent.parent) for path in paths]
    sources = [
        ImageFiles(
            ["s3://b/a.png"],
            storage_options={"anon": True, "endpoint_url": x.url},
            disk_cache_bytes=10**7,
        )
        for x in servers
    ]
    assert_same([source[0] for source in sources], [ImageFiles([path])[0] for path in paths])
    for each in servers:
        each.close()


def test_a_bad_answer_is_not_kept_and_a_login_page_skips_nothing(root, server):
    for name, passing in (("photos", "page"), ("tars", "page"), ("big.zarr", 404)):
        source = turboloader.open(f"{server.url}/{name}", disk_cache_bytes=10**8)
        server.fault = lambda request, x=passing: None if "json" in request.path else x
        with pytest.raises(OSError, match="web page") if passing == "page" else nullcontext():
            epoch(source, "chunks", on_error="skip")
        server.fault = lambda request: None
        assert_same(
            epoch(source, "chunks"), epoch(turboloader.open(root / "bucket" / name), "chunks")
        )


def test_nothing_is_cached_of_objects_without_a_version(server, tmp_path):
    server.root, server.gives_tags = tmp_path, False
    for name in "ab":
        write_tar(tmp_path / "a.tar", [(f"0.{name}", name.encode())])
        source = turboloader.open(f"{server.url}/a.tar", disk_cache_bytes=10**7)
        assert source[0] == {"__key__": "0", name: name.encode()}


def test_whole_objects_of_unknown_size_keep_to_the_memory_bound(server, tmp_path, monkeypatch):
    monkeypatch.setattr(ahead, "_MAX_BYTES", 2**24)
    server.root = tmp_path
    write(tmp_path / "a.jpg", bytes(2**21))
    source = ImageFiles([f"{server.url}/a.jpg?n={n}" for n in range(200)], fields=Array("image"))
    batches = iter(Loader(source, 2))
    next(batches)
    time.sleep(1)
    assert server.bytes_sent < 2**26


def test_zarr_where_what_is_absent_is_forbidden(root, server):
    server.fault = lambda x: None if (server.root / x.path[1:]).is_file() else 403
    assert_same(turboloader.open(f"{server.url}/v3.zarr", "x")[5], X[5])
    with pytest.raises(PermissionError):  # It may be a chunk that was never written, or not.
        turboloader.open(f"{server.url}/v3.zarr", "y")[0]


def test_a_source_pickles_and_forks(root, server):
    source = turboloader.open(f"{server.url}/tars", "cls")
    assert source[0] == 0
    stock = torch.utils.data.DataLoader(source, 32, num_workers=2)
    assert torch.cat(list(stock)).tolist() == Y.tolist()
    script = "import pickle, sys; print(pickle.loads(bytes.fromhex(sys.argv[1]))[7])"
    assert run_python(script, pickle.dumps(source).hex()) == "7\n"


def test_zarr_on_a_server_that_lists_nothing(root, server):
    server.lists_folders = False
    assert turboloader.open(f"{server.url}/v2.zarr")._fields.names == ["x", "y"]
    assert_same(turboloader.open(f"{server.url}/v3.zarr", "x")[5], X[5])
    with pytest.raises(ValueError, match=r"name its arrays with fields="):
        turboloader.open(f"{server.url}/v3.zarr")


def test_bad_arguments(server):
    for url, arguments, kind, message in [
        ("ftp://127.0.0.1/a.tar", {}, ValueError, "URLs are of s3, gs, http or https"),
        ("s3://key:secret@bucket/a", {}, ValueError, "go in storage_options="),
        ("s3://key:sec/ret@bucket/a", {}, ValueError, "go in storage_options="),
        ("s3://", {}, ValueError, "expected a bucket"),
        (Path(f"{server.url}/a?sig=1"), {}, ValueError, "begins http:/ is no URL"),
        (server.url, {"storage_options": {"anon": True}}, TypeError, "storage_options do not suit"),
        (server.url, {"storage_options": "anon"}, TypeError, "must be a dict"),
        (server.url, {"disk_cache_bytes": -1}, ValueError, "disk_cache_bytes"),
    ]:
        with pytest.raises(kind, match=message):
            turboloader.open(url, **arguments)


def test_slow_local_reads_start_the_read_ahead(root, monkeypatch):
    submitted, real = [], turboloader._core.ReadAhead

    class Watched(real):
        def submit(self, batch, indices):
            submitted.append(batch)
            super().submit(batch, indices)

    sources = [turboloader.open(root / "bucket" / x) for x in ("photos", "tars", "v3.zarr")]
    monkeypatch.setattr(turboloader._core, "ReadAhead", Watched)
    monkeypatch.setattr(turboloader._core.BatchResult, "read_slowly", False)
    expected = list(map(epoch, sources))
    assert not submitted
    monkeypatch.setattr(turboloader._core.BatchResult, "read_slowly", True)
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
