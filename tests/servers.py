"""Servers on loopback: HTTP with latency and faults, which also speaks a little of GCS; and S3.

python tests/servers.py FOLDER [MILLISECONDS] serves a folder, and prints its URL.
"""

import asyncio
import contextlib
import html
import json
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, quote, unquote, urlsplit

WEED = Path(__file__).parent.parent / "build/conda/seaweedfs/bin/weed"


class Request(NamedTuple):
    path: str
    query: str
    headers: dict
    target: str


class HttpServer:
    """`fault(request)` gives None, a status, a whole (status, headers, body), or one of the words
    "reset", "stall", "short", "whole", "page", "unsized" and "unsized and short"."""

    def __init__(self, root, latency=0, tls=None):
        self.root, self.latency = Path(root), latency
        self.headers = {}
        self.fault = lambda request: None
        self.lists_folders = self.gives_tags = True
        self.requests = []
        self.bytes_sent = self.most_in_flight = self._in_flight = 0
        self._loop = asyncio.new_event_loop()
        starting = asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1024, ssl=tls)
        self._server = self._loop.run_until_complete(starting)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def forget(self):
        self.requests, self.bytes_sent, self.most_in_flight = [], 0, 0

    def close(self):
        async def end():
            self._server.close()
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(end(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _serve(self, reader, writer):
        with contextlib.suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            while await self._answer(reader, writer):
                pass
        writer.transport.abort()

    async def _answer(self, reader, writer):
        text = await reader.readuntil(b"\r\n\r\n")
        first, *lines = text.decode().strip().split("\r\n")
        method, target, _ = first.split()
        headers = {name.lower(): value for name, _, value in (x.partition(": ") for x in lines)}
        request = Request(unquote(urlsplit(target).path), urlsplit(target).query, headers, target)
        await reader.readexactly(int(headers.get("content-length", 0)))
        self.requests.append(request)
        fault = self.fault(request)
        self._in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self._in_flight)
        await asyncio.sleep(3600 if fault == "stall" else self.latency)
        self._in_flight -= 1
        if fault == "reset":
            return False
        fault = (fault, {}, b"") if type(fault) is int else fault
        status, fields, body = fault if type(fault) is tuple else self._find(request, fault)
        words = fault.split() if type(fault) is str else []
        length = {} if "unsized" in words else {"Content-Length": len(body)}
        fields = "".join(f"{k}: {v}\r\n" for k, v in (length | self.headers | fields).items())
        body = b"" if method == "HEAD" else body[: len(body) // 2] if "short" in words else body
        self.bytes_sent += len(body)
        writer.write(f"HTTP/1.1 {status} \r\n{fields}\r\n".encode() + body)
        await writer.drain()
        if is_last := bool({"short", "unsized"} & set(words)):
            writer.close()
            await writer.wait_closed()
        return not is_last

    def _find(self, request, fault):
        if fault == "page":
            return 200, {"Content-Type": "text/html"}, b"<html>Please log in.</html>"
        if request.path.startswith("/storage/v1/b/"):
            return self._list_as_gcs(request)
        name = request.path.removeprefix("/download/storage/v1/b")
        is_gcs = name != request.path
        path = self.root / (name.replace("/o/", "/", 1) if is_gcs else name).lstrip("/")
        if not path.is_file():
            if not (path.is_dir() and self.lists_folders) or is_gcs:
                return 404, {}, b""
            names = ["../", "?C=N", *(quote(x.name) + "/" * x.is_dir() for x in path.iterdir())]
            page = "".join(f'<a href="{html.escape(name)}">link</a>' for name in names)
            return 200, {"Content-Type": "text/html"}, page.encode()
        status = path.stat()
        size, fields = (
            status.st_size,
            {"ETag": f'"{status.st_mtime_ns}"'} if self.gives_tags else {},
        )
        if "range" not in request.headers or fault == "whole":
            return 200, fields, path.read_bytes()
        start, last = request.headers["range"].removeprefix("bytes=").split("-")
        start, last = int(start), min(int(last or size), size - 1)
        if start >= size:
            return 416, fields, b""
        with path.open("rb") as file:
            file.seek(start)
            body = file.read(last + 1 - start)
        return 206, {**fields, "Content-Range": f"bytes {start}-{last}/{size}"}, body

    def _list_as_gcs(self, request):
        bucket, query = request.path.split("/")[4], parse_qs(request.query)
        prefix, first = query.get("prefix", [""])[0], int(query.get("pageToken", [0])[0])
        folder = self.root / bucket / prefix
        if not request.path.endswith("/o"):
            return 404, {}, b""
        paths = sorted(folder.iterdir()) if folder.is_dir() else []
        page = paths[first : first + 1000]
        listing = {
            "kind": "storage#objects",
            "prefixes": [f"{prefix}{x.name}/" for x in page if x.is_dir()],
            "items": [
                {"name": prefix + x.name, "size": x.stat().st_size} for x in page if x.is_file()
            ],
            **({"nextPageToken": str(first + 1000)} if len(paths) > first + 1000 else {}),
        }
        return 200, {"Content-Type": "application/json"}, json.dumps(listing).encode()


def write_certificate(folder):
    """Returns the paths of a certificate for loopback, which signs itself, and of its key."""
    paths = folder / "certificate.pem", folder / "key.pem"
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=tests",
        "-days",
        "2",
    ]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", paths[0], "-keyout", paths[1]]
    subprocess.run(command, check=True, capture_output=True)
    return paths


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


@contextlib.contextmanager
def seaweedfs(folder):
    """Gives the storage options of an S3 server, which has the bucket "bucket"."""
    import s3fs

    keys = {"accessKey": "dummy-key", "secretKey": "dummy-secret"}
    user = {"name": "tests", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    names = [f"{x}.port{y}" for x in ("s3", "master", "volume", "filer") for y in ("", ".grpc")]
    ports = free_ports(len(names))
    command = [WEED, "server", "-s3", f"-dir={folder}", f"-s3.config={folder}/s3.json"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.max=20"]
    command += [f"-{name}={port}" for name, port in zip(names, ports, strict=True)]
    options = {"key": "dummy-key", "secret": "dummy-secret"}
    options["endpoint_url"] = f"http://127.0.0.1:{ports[0]}"
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)
    try:
        deadline = time.monotonic() + 90
        while server.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", ports[0])):
                break
            time.sleep(0.2)
        else:
            raise RuntimeError(f"SeaweedFS did not start:\n{(folder / 'log').read_text()[-2000:]}")
        s3fs.S3FileSystem(**options).mkdir("bucket")
        yield options
    finally:
        server.kill()
        server.wait()


if __name__ == "__main__":
    print(HttpServer(sys.argv[1], float([*sys.argv, 0][2]) / 1000).url, flush=True)
    sys.stdin.read()
