"""The CPU time of remote reads, from nginx and SeaweedFS on loopback.

    python benchmarks/stores.py PHOTOS FOLDER [--against SITE]

SITE is a folder into which another version was installed, with `pip install --target`. Only the
loader's own process is counted, and not the servers.
"""

import argparse
import asyncio
import contextlib
import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import s3fs
from remote import write_tars

import turboloader

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from servers import free_ports, seaweedfs, write_certificate

ROWS, ROW_BYTES, LATENCY, ROUNDS = 4000, 100_000, 0.03, 3
PHOTO_ROUNDS = 9  # The servers disturb the decoder's caches, so these rounds differ much.

# Prints the CPU seconds for a sample and for a request, and the samples a second, in later epochs.
MEASURE = """
import json, sys, time, turboloader
from turboloader import transforms as T
url, options, fields = json.loads(sys.argv[1])
recipe = T.RandomResizedCrop(224) | T.RandomHorizontalFlip() | T.Normalize(0.45, 0.25)
source = turboloader.open(url, fields, storage_options=options)
loader = turboloader.Loader(source, 64, True, transform=fields and recipe, output="numpy")
def epochs(count):
    for _ in range(count):
        for _ in loader: pass
    stats = loader.stats()
    return time.process_time(), time.perf_counter(), stats["samples"], stats["requests"]
before = epochs(1)
cpu, wall, samples, requests = (b - a for a, b in zip(before, epochs(2)))
print(json.dumps([cpu / samples, cpu / max(requests, 1), samples / wall]))
"""

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off; sendfile on; keepalive_requests 100000;
  server {{
    listen 127.0.0.1:{ports[0]}; listen 127.0.0.1:{ports[1]} ssl; root {root};
    ssl_certificate {certificate}; ssl_certificate_key {key};
  }}
}}
"""


def write(photos: turboloader.ImageFolder, folder: Path) -> None:
    write_tars(photos, folder)
    np.save(folder / "rows.npy", np.random.default_rng(0).integers(0, 256, (ROWS, ROW_BYTES), "u1"))
    images = [Path(photos.locate(n)).read_bytes() for n in range(len(photos))]
    table = pa.table({"jpg": images, "cls": photos.targets})
    pq.write_table(table, folder / "photos.parquet", compression="none", use_dictionary=False)


@contextlib.contextmanager
def nginx(root: Path, work: Path) -> Iterator[tuple[str, str]]:
    (certificate, key), ports = write_certificate(work), free_ports(2)
    settings = NGINX.format(ports=ports, root=root, certificate=certificate, key=key)
    (work / "nginx.conf").write_text(settings)
    os.environ["SSL_CERT_FILE"] = str(certificate)
    with subprocess.Popen(["nginx", "-p", work, "-c", "nginx.conf", "-e", "stderr"]) as server:
        try:
            yield f"http://127.0.0.1:{ports[0]}", f"https://127.0.0.1:{ports[1]}"
        finally:
            server.terminate()


def delayed(url: str) -> str:
    """Starts a relay to a server, which holds each request back, and returns its URL."""

    async def copy(reader: Any, writer: Any, delay: float) -> None:
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(2**20):
                await asyncio.sleep(delay)
                writer.write(data)

    async def relay(reader: Any, writer: Any) -> None:
        theirs = await asyncio.open_connection("127.0.0.1", url.rpartition(":")[2], limit=2**20)
        await asyncio.gather(copy(reader, theirs[1], LATENCY), copy(theirs[0], writer, 0))

    loop, [port] = asyncio.new_event_loop(), free_ports(1)
    loop.run_until_complete(asyncio.start_server(relay, "127.0.0.1", port, backlog=1024))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"http://127.0.0.1:{port}"


def measure(url: str, options: Any, fields: Any = None, site: str | None = None) -> list[float]:
    command, environment = [sys.executable, "-c", MEASURE, json.dumps([url, options, fields])], {}
    if site is not None:  # Python finds that version because -S hides the other.
        command.insert(1, "-S")
        environment["PYTHONPATH"] = os.pathsep.join([site, sysconfig.get_path("purelib")])
    with tempfile.TemporaryDirectory() as environment["TURBOLOADER_CACHE_DIR"]:
        return json.loads(subprocess.check_output(command, env=os.environ | environment, cwd="/"))


def race_requests(name: str, url: str, options: Any, site: str | None) -> None:
    sites = [None, site] if site else [None]
    rounds = [[measure(url, options, None, each)[1] for each in sites] for _ in range(ROUNDS)]
    times = [f"{statistics.median(each) * 1e6:,.0f} µs" for each in zip(*rounds, strict=True)]
    lead = statistics.median(each[-1] / each[0] for each in rounds)
    print(f"| {name} | {' | '.join(times)} | {lead:.1f}x |", flush=True)


def race_photos(name: str, folder: Path, options: Any) -> None:
    places = (f"{folder}/{name}", None), (f"s3://bucket/{name}", options)
    rounds = np.array([[measure(*x, ["jpg", "cls"]) for x in places] for _ in range(PHOTO_ROUNDS)])
    (disk, _, _), (store, _, rate) = np.median(rounds, 0)
    shares = rounds[:, 0, 0] / rounds[:, 1, 0]
    share = f"{np.median(shares):.0%} ({shares.min():.0%} to {shares.max():.0%})"
    print(f"| {name} | {disk * 1e6:,.0f} µs | {store * 1e6:,.0f} µs | {share} | {rate:,.0f}/s |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("folder", type=lambda name: Path(name).absolute())
    parser.add_argument("--against", metavar="SITE", type=os.path.abspath)
    arguments = parser.parse_args()
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    if not (folder := arguments.folder).exists():
        write(turboloader.ImageFolder(arguments.photos), folder)
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        http, https = stack.enter_context(nginx(folder, work))
        options = stack.enter_context(seaweedfs(work))
        s3fs.S3FileSystem(**options).put(f"{folder}/*", "bucket/")
        for name, url, own in (
            ("HTTP", http, None),
            ("HTTPS", https, None),
            ("S3", "s3://bucket", options),
        ):
            race_requests(name, f"{url}/rows.npy", own, arguments.against)
        for name in ("*.tar", "photos.parquet"):
            race_photos(name, folder, options | {"endpoint_url": delayed(options["endpoint_url"])})


if __name__ == "__main__":
    main()
