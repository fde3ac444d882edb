"""hf:// URLs, on a mock of the Hugging Face Hub that sends its readers on to a second server."""

import json
import re
import time
from urllib.parse import quote, unquote

import pytest
from helpers import assert_same
from served import COUNT, epoch
from servers import HttpServer

import turboloader

REPOSITORY = "hf://datasets/lab/things"


class Hub(HttpServer):
    """Its one repository is private, and has the files of the CDN in two revisions."""

    def __init__(self, cdn):
        super().__init__(cdn.root)
        self.cdn, self.signature, self.fault = cdn, "sig=1", self.answer
        cdn.fault = self._check_signature

    def _check_signature(self, request):
        """As on the Hub, a URL that was made for a range serves no other."""
        signature, _, signed_range = request.query.partition("&")
        is_its_range = signed_range in ("", request.headers.get("range"))
        return None if signature == self.signature and is_its_range else 403

    def resolves(self):
        return sum("/resolve/" in request.path for request in self.requests)

    def answer(self, request):
        pattern = r"(?:/api)?/datasets/lab/things(?:/(\w+)/([^/]+)/?(.*))?"
        match = re.fullmatch(pattern, request.target.partition("?")[0])
        if match is None or request.headers.get("authorization") != "Bearer dummy":
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        verb, revision, name = (unquote(each or "") for each in match.groups())
        if revision not in ("", "main", "refs/convert/parquet"):
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        path = self.root / name
        if verb in ("", "revision"):
            return 200, {}, b'{"id": "lab/things"}'
        if verb == "tree" and path.is_dir():
            return 200, {}, json.dumps([self._entry(each) for each in path.iterdir()]).encode()
        if verb == "resolve" and path.is_file():
            query = "&".join(filter(None, [self.signature, request.headers.get("range")]))
            return 302, {"Location": f"{self.cdn.url}/{quote(name)}?{query}"}, b""
        return 404, {"X-Error-Code": "EntryNotFound"}, b""

    def _entry(self, path):
        kind, name = "directory" if path.is_dir() else "file", str(path.relative_to(self.root))
        return {"type": kind, "path": name, "oid": "0", "size": path.stat().st_size}


@pytest.fixture
def hub(server, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "dummy")
    hub = Hub(server)
    yield hub
    hub.close()


def opened(hub, name, fields=None, **options):
    options = {"endpoint": hub.url, **options}
    return turboloader.open(REPOSITORY + name, fields, storage_options=options)


@pytest.mark.filterwarnings("ignore:each compressed chunk")
@pytest.mark.parametrize("revision", ["", "@refs/convert/parquet", "@refs%2Fconvert%2Fparquet"])
def test_files_folders_and_globs_give_the_batches_that_they_give_on_disk(root, hub, revision):
    for name in ("tars/*.tar", "photos", "photos/**/1[0-9].jpg", "gzip é.h5", "v3.zarr", "*.npy"):
        source = opened(hub, f"{revision}/{name}")
        assert_same(epoch(source), epoch(turboloader.open(f"{root}/bucket/{name}")))
        assert source.locate(0).startswith(REPOSITORY + revision)
    wanted = "/resolve/refs/convert/parquet/" if revision else "/resolve/main/"
    assert hub.resolves() == sum(wanted in request.path for request in hub.requests) > 0
    assert not any("authorization" in request.headers for request in hub.cdn.requests)


@pytest.mark.parametrize("is_announced", [False, True])
def test_the_hub_is_asked_for_the_way_once_and_again_when_that_expires(hub, is_announced):
    if is_announced:
        hub.signature = f"Expires={(end := int(time.time()) + 4)}"
    source = opened(hub, "/tars/00.tar")
    expected = epoch(source)
    assert hub.resolves() == 1
    time.sleep(max(end - time.time(), 0) if is_announced else 0)
    old, hub.signature = hub.signature, "sig=2"
    hub.cdn.forget()
    assert_same(epoch(source), expected)
    assert hub.resolves() == 2
    assert any(request.query == old for request in hub.cdn.requests) != is_announced


def test_a_plain_url_of_the_hub_is_soon_asked_for_without_a_range(root, hub):
    options = {"headers": {"Authorization": "Bearer dummy"}}
    url = f"{hub.url}/datasets/lab/things/resolve/main/tars/00.tar"
    source = turboloader.open(url, storage_options=options)
    assert_same(epoch(source), epoch(turboloader.open(root / "bucket/tars/00.tar")))
    assert hub.resolves() == 2


def test_urls_that_serve_only_once_are_given_up(hub):
    used = set()

    def once(request):
        is_used = request.query in used
        used.add(request.query)
        return 403 if is_used else None

    def answer(request):
        hub.signature = f"sig={len(hub.requests)}"
        return hub.answer(request)

    hub.fault, hub.cdn.fault = answer, once
    assert sum(map(len, epoch(opened(hub, "/flat.h5", "x")))) == 96
    assert len(hub.cdn.requests) <= 2 * len(used)


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_file_that_the_hub_serves_itself_is_read_in_ranges(root, hub, is_moved):
    def answer(request):
        if "/resolve/" not in request.path:
            return hub.answer(request) if "/api/" in request.path else None
        if is_moved:
            return 307, {"Location": "/flat.h5"}, b""
        return hub._find(request._replace(path="/flat.h5"), None)

    hub.fault = answer
    source = opened(hub, "/flat.h5", "x")
    hub.forget()
    assert_same(epoch(source), epoch(turboloader.open(root / "bucket/flat.h5", "x")))
    assert all("range" in request.headers for request in hub.requests)


@pytest.mark.parametrize("place", ["/api/", "/resolve/"])
def test_a_rate_limit_is_waited_out(hub, place):
    limits = [(429, {"RateLimit": '"resolvers";r=0;t=2'}, b"")]
    times = []

    def fault(request):
        if place in request.path:
            times.append(time.monotonic())
        return limits.pop() if times and limits else hub.answer(request)

    hub.fault = fault
    assert len(opened(hub, "/tars/00.tar")) == 32
    assert times[1] - times[0] >= 2


def test_what_is_absent_or_private_is_named(hub):
    for name, options in [("@nothing/x.npy", {}), ("/x.npy", {"token": False})]:
        with pytest.raises(FileNotFoundError, match=f"hf auth login.*{REPOSITORY}"):
            opened(hub, name, **options)
    with pytest.raises(FileNotFoundError, match=f"{REPOSITORY}/absent"):
        opened(hub, "/absent/*.tar")


@pytest.mark.parametrize(
    ("target", "why"), [("/flat.h5", "more than the 10 times"), ("file:///a.h5", "not on the web")]
)
def test_redirects_that_circle_or_leave_the_web_are_refused(server, target, why):
    server.fault = lambda request: (302, {"Location": target}, b"")
    with pytest.raises(OSError, match=f"redirects.*{why}"):
        turboloader.open(f"{server.url}/flat.h5")


@pytest.mark.parametrize(
    ("options", "allowed"), [({"allow_redirects": False}, 0), ({"max_redirects": 1}, 1)]
)
def test_redirects_are_followed_only_as_far_as_the_options_allow(server, options, allowed):
    ways = {"/a.npy": "/b.npy", "/b.npy": "/x.npy"}
    server.fault = lambda x: (302, {"Location": ways[x.path]}, b"") if x.path in ways else None
    with pytest.raises(OSError, match=f"more than the {allowed} times"):
        turboloader.open(f"{server.url}/a.npy", storage_options=options)
    assert {request.path for request in server.requests} == set(list(ways)[: allowed + 1])
    assert len(turboloader.open(f"{server.url}/a.npy")) == COUNT
