"""Data behind URLs gives the batches that it gives on disk."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
import zarr
from helpers import assert_same, run_python, write
from served import KINDS, X, Y, epoch

import turboloader
from turboloader import Arrays, ImageFiles, Raw, Windows


@pytest.mark.slow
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


def test_urls_that_differ_only_in_their_query_are_not_confused(server):
    for key in ("token", "sku", "st", "X-Amz-Signature"):
        source = ImageFiles([f"{server.url}/photos/a/0.jpg?{key}={n}" for n in range(3)])
        server.forget()
        epoch(source)
        # A worker may be done with a file before the read-ahead asks for it, so one may come twice.
        assert {request.query for request in server.requests} == {f"{key}={n}" for n in range(3)}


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
        ("ftp://127.0.0.1/a.tar", {}, ValueError, "URLs are of s3, gs, hf, http or https"),
        ("s3://key:secret@bucket/a", {}, ValueError, "go in storage_options="),
        ("s3://key:sec/ret@bucket/a", {}, ValueError, "go in storage_options="),
        ("s3://", {}, ValueError, "expected a bucket"),
        (Path(f"{server.url}/a?sig=1"), {}, ValueError, "is no URL.*not as a Path"),
        (server.url, {"storage_options": {"anon": True}}, TypeError, "storage_options do not suit"),
        (server.url, {"storage_options": {"headers": {"a": "\r\nb: c"}}}, TypeError, "line break"),
        ("s3://a/b", {"storage_options": {"annon": True}}, TypeError, "do not suit.*annon"),
        (server.url, {"storage_options": "anon"}, TypeError, "must be a dict"),
        (server.url, {"disk_cache_bytes": -1}, ValueError, "disk_cache_bytes"),
    ]:
        with pytest.raises(kind, match=message):
            turboloader.open(url, **arguments)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_consolidated_metadata_is_used_unless_it_is_stale(server, tmp_path, version):
    server.root, group = tmp_path, zarr.open_group(tmp_path / "a.zarr", zarr_format=version)
    arrays = [group.create_array(f"g/x{n}", data=Y + n) for n in range(50)]
    zarr.consolidate_metadata(tmp_path / "a.zarr")
    source = turboloader.open(f"{server.url}/a.zarr")
    assert len(server.requests) < 40
    assert_same(source[5], turboloader.open(tmp_path / "a.zarr")[5])
    group.create_array("late", data=Y)
    assert turboloader.open(f"{server.url}/a.zarr", ["g/x2", "late"])[5] == (7, 5)
    for array in arrays[:2]:
        array.append(Y)
    assert len(turboloader.open(f"{server.url}/a.zarr", ["g/x0", "g/x1"])) == 2 * len(Y)
    group.create_array("g/x3", data=Y / 2, overwrite=True)
    assert turboloader.open(f"{server.url}/a.zarr", ["g/x2", "g/x3"])[5] == (7, 2.5)


@pytest.mark.parametrize("compressor", [None, zarr.codecs.GzipCodec()])
@pytest.mark.parametrize("is_gzipped_again", [False, True])
def test_content_encoding_on_chunks(server, tmp_path, compressor, is_gzipped_again):
    zarr.create_array(tmp_path / "a.zarr", data=X, chunks=(8, 4, 1024), compressors=compressor)
    for path in (tmp_path / "a.zarr/c").rglob("*") if is_gzipped_again else ():
        if path.is_file():
            path.write_bytes(gzip.compress(path.read_bytes(), 1))
    server.root, server.headers = tmp_path, {"Content-Encoding": "gzip"}
    source = turboloader.open(f"{server.url}/a.zarr")
    assert_same(np.concatenate(epoch(source, False)), X)


def test_content_encoding_on_a_gzipped_shard(root, server):
    server.headers = {"Content-Encoding": "gzip"}
    assert_same(*(turboloader.open(f"{x}/a.tar.gz")[300] for x in (server.url, root / "bucket")))
