"""A fault of the link is tried again or raised, and never makes a sample bad."""

import ctypes
import shutil
import signal
import subprocess
import sys
import time
import traceback
from contextlib import nullcontext

import pytest
import servers
from helpers import SMALL, assert_same
from served import X, epoch, reader

import turboloader
from turboloader import Array, DataError, ImageFiles, Loader, Raw
from turboloader._cli import main
from turboloader._io.remote import retries
from turboloader._io.remote.protocols import connections
from turboloader._native import read_ahead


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


@pytest.mark.parametrize(
    "fault", ["reset", "short", "unsized and short", "stall", 401, 429, 503, 520, 522, 524]
)
def test_passing_faults_are_tried_again(root, server, monkeypatch, fault):
    monkeypatch.setattr(connections, "SILENT_SECONDS", 0.5)
    seen = set()

    def once_for_some(request):
        key = (request.path, request.headers.get("range", "bytes=0-"))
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
        source[1]
    # libcurl takes a reset on a connection that it has used before for one that had gone stale.
    extra = sum(request.path.endswith("3.jpg") for request in server.requests) - attempts
    assert extra in ((0, 1, 2) if fault == "reset" else (0,))
    # These are not counted: a worker starts afresh if reading ahead has failed before it came.
    with pytest.raises(OSError, match=r"cannot read .*a/3\.jpg"):
        epoch(source, on_error="skip")


def test_a_batch_that_the_network_lost_is_still_to_come(root, server):
    def build(at):
        return Loader(f"{at}/tars", 4, fields="cls")

    batches = iter(loader := build(server.url))
    server.fault = lambda request: 403
    for _ in range(2):
        with pytest.raises(PermissionError):
            next(batches)
    server.fault = lambda request: None
    (twin := build(server.url)).load_state_dict(loader.state_dict())
    for rest in (twin, batches):
        assert_same(list(rest), list(build(root / "bucket")))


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
    monkeypatch.setattr(read_ahead, "_SAMPLES", 1)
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
    assert f"+{source._remote_paths.stores.popitem()[0]}" not in str(shown)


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


def test_zarr_where_what_is_absent_is_forbidden(root, server):
    server.fault = lambda x: None if (server.root / x.path[1:]).is_file() else 403
    assert_same(turboloader.open(f"{server.url}/v3.zarr", "x")[5], X[5])
    with pytest.raises(PermissionError):  # It may be a chunk that was never written, or not.
        turboloader.open(f"{server.url}/v3.zarr", "y")[0]


def test_forbidden_attributes_are_not_taken_for_absent_ones(server):
    faults = {"/v2.zarr/x/.zattrs": 403, "/v2.zarr/.zmetadata": 404}
    server.fault = lambda request: faults.get(request.path)
    with pytest.raises(PermissionError, match=r"x/\.zattrs"):
        turboloader.open(f"{server.url}/v2.zarr", "x")


def test_an_object_that_is_too_large_to_come_whole_is_a_bad_sample(server):
    source = ImageFiles([f"{server.url}/photos/a/0.jpg"])
    server.fault = lambda request: (200, {"Content-Length": 2**30 + 1}, b"front")
    with pytest.raises(DataError, match=r"0\.jpg.*too large"):
        source[0]


def test_an_answer_without_a_length_counts_once_another_confirms_it(root, server):
    server.fault = lambda request: "unsized"
    assert_same(*(epoch(turboloader.open(f"{at}/photos")) for at in (server.url, root / "bucket")))
    source = ImageFiles([f"{server.url}/photos/a/0.jpg"])
    server.fault = lambda request: "unsized and short"
    with pytest.raises(OSError, match="cut short"):
        epoch(source, on_error="skip")


def test_an_outage_is_waited_out_aloud_but_not_by_a_store_that_never_answered(
    root, server, monkeypatch, caplog
):
    monkeypatch.setattr(retries, "PATIENCE_SECONDS", 60.0)
    monkeypatch.setattr(retries, "PAUSES", (0.001, 0.001, 0.3))
    source = turboloader.open(f"{server.url}/tars/00.tar?sig=SECRET", "cls")
    end = time.monotonic() + 6.5
    server.fault = lambda request: 503 if time.monotonic() < end else None
    with pytest.raises(OSError, match="answered 503, 4 times"):
        turboloader.open(f"{server.url}/tars/01.tar")
    assert_same(epoch(source), epoch(turboloader.open(root / "bucket/tars/00.tar", "cls")))
    [message] = caplog.messages
    assert message.startswith(f"turboloader is waiting for {server.url}/tars/00.tar: ")
    assert "503" in message
    assert "SECRET" not in message


def test_requests_go_on_while_python_holds_its_lock(root):
    with subprocess.Popen(
        [sys.executable, servers.__file__, root / "bucket", "200"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        url = server.stdout.readline().strip()
        source = ImageFiles([f"{url}/many/{n:04}.jpg" for n in range(1100)], fields=Array("image"))
        batches = iter(Loader(source, 50, output="numpy"))
        next(batches)
        ctypes.PyDLL(None).sleep(4)  # Such a call keeps the lock.
        server.kill()
    assert len(list(batches)) == 21
