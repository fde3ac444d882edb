"""What was fetched is kept on disk, and is never stale or torn."""

import numpy as np
import pytest
from helpers import assert_same, write_image
from served import X, epoch, reader
from servers import HttpServer
from writers import write_tar

import turboloader
from turboloader import ImageFiles


def test_an_index_is_kept_until_its_object_changes(root, server, tmp_path):
    server.root = tmp_path
    for count in (30, 20):
        path = write_tar(tmp_path / "a.tar", [(f"{n}.bin", X[n].tobytes()) for n in range(count)])
        for is_first in (True, False):
            server.forget()
            assert len(turboloader.WebDataset(f"{server.url}/a.tar")) == count
            assert server.bytes_sent / path.stat().st_size == pytest.approx(int(is_first), abs=0.02)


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


def test_nothing_is_cached_of_objects_without_a_version(server, tmp_path):
    server.root, server.gives_tags = tmp_path, False
    for name in "ab":
        write_tar(tmp_path / "a.tar", [(f"0.{name}", name.encode())])
        source = turboloader.open(f"{server.url}/a.tar", disk_cache_bytes=10**7)
        assert source[0] == {"__key__": "0", name: name.encode()}
