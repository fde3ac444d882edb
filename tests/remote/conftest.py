import gzip
import shutil

import numpy as np
import pytest
import s3fs
import zarr
from helpers import encode, picture, write
from served import COUNT, X, Y, write_sidecar
from servers import WEED, HttpServer, seaweedfs
from writers import example, framed, write_hdf5, write_hdf5_blobs, write_tar

from turboloader._io.remote import retries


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
    monkeypatch.setattr(retries, "PAUSES", (0.001,) * len(retries.PAUSES))
    monkeypatch.setattr(retries, "PATIENCE_SECONDS", 0.0)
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
