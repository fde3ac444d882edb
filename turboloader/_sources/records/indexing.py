"""Indexes files of records, several at a time, and shows how that is going."""

import concurrent.futures
import contextlib
import os
import time
from collections.abc import Callable, Iterator, Sequence

from turboloader import _core
from turboloader._io import filesystem
from turboloader._io.paths import FilePath
from turboloader._util import resource_errors
from turboloader._util.cpus import usable_cpus
from turboloader._util.errors import bad_file
from turboloader._util.file_indexes import building_indexes

_QUIET_SECONDS = 0.5  # Work that takes less shows no bar.


@contextlib.contextmanager
def _progress_bar(files: Sequence[FilePath]) -> Iterator[Callable[[int], None]]:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    filesystem.stat_at_once([file.real for file in files])
    total = sum(filesystem.getsize(file.real) for file in files)
    title = f"turboloader: indexing {len(files):,} file(s)"
    if not (console.is_terminal or console.is_jupyter):  # Only these can show the bar.
        console.print(f"{title}, {total / 1e6:,.0f} MB")
    columns = (
        title,
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        *columns,
        console=console,
        auto_refresh=False,
        transient=True,
        disable=not (console.is_terminal or console.is_jupyter),
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda done: bar.update(task, completed=done, refresh=True)


def index_shards(
    files: Sequence[FilePath], record_format: str, on_shard: Callable[[int, bytes], None]
) -> list[_core.Shard]:
    """Indexes the files, and calls `on_shard(number, summary)` for each, in their order."""
    progress = _core.IndexingProgress()

    def index(file: FilePath) -> _core.Shard:
        try:
            return _core.Shard(os.fsencode(file.real), record_format, folder, progress)
        except _core.BadSample as cause:
            raise bad_file(file.given, cause) from None

    shards = []
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(building_indexes())
        threads = 16 if filesystem.is_remote(files[0].real) else min(usable_cpus(), 16)
        pool = concurrent.futures.ThreadPoolExecutor(
            threads, "turboloader-index", _core.unbind_thread
        )
        stack.callback(pool.shutdown, cancel_futures=True)
        stack.callback(progress.cancel)
        show, due = None, time.monotonic() + _QUIET_SECONDS
        with resource_errors.unmasked():
            futures = [pool.submit(index, file) for file in files]
        for number, future in enumerate(futures):
            while True:
                if time.monotonic() > due:
                    show = show or stack.enter_context(_progress_bar(files))
                    show(progress.bytes)
                    due = time.monotonic() + 0.1
                if future.done() or concurrent.futures.wait([future], 0.1).done:
                    break
            shards.append(future.result())
            on_shard(number, shards[-1].take_summary())
    return shards
