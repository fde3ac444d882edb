"""`turboloader index`: builds a data set's indexes ahead of training."""

import argparse
import os
import sys
import warnings

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from turboloader import Index, Loader, _cache_folder, transforms
from turboloader._cli.cache import jpeg_index_size
from turboloader._cli.inspect import add_selection
from turboloader._cli.survey import survey
from turboloader._errors import printable
from turboloader._supply.native import NativeSupply

_LISTED_ERRORS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", nargs="+", metavar="PATH", help="a file, folder, glob or brace range"
    )
    add_selection(parser)
    parser.set_defaults(run=_run)


def _read_all(loader: Loader) -> None:
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    total, said = len(loader.dataset), 0
    with (
        Progress(*columns, console=console, disable=not console.is_terminal) as bar,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")  # Bad samples are listed at the end.
        task = bar.add_task("indexing", total=total)
        for *_, indices in loader:
            bar.update(task, completed=(done := int(indices[-1]) + 1))
            if not console.is_terminal and said < (said := 10 * done // total):
                print(f"indexing: {done:,} of {total:,}", file=sys.stderr)


def _run(arguments: argparse.Namespace) -> None:
    if not (_cache_folder.jpeg_index_is_on() and _cache_folder.cache_folder()):
        raise ValueError("the index is off: see TURBOLOADER_JPEG_INDEX and TURBOLOADER_CACHE_DIR")
    path = arguments.path[0] if len(arguments.path) == 1 else arguments.path
    found = survey(path, arguments.fields, arguments.groups)  # This indexes files of records.
    if not (images := [column.field for column in found.chosen if column.is_image]):
        print(f"{len(found.source):,} samples, and no encoded images to index")
        return

    # An index is a by-product of reading, even of a single pixel.
    crop = transforms.CenterCrop(1)
    loader = Loader(
        found.source,
        64,
        fields=[*images, Index()],
        transform=crop,
        on_error="skip",
        output="numpy",
        seed=0,
    )
    _read_all(loader)
    supply, stats = loader._data.maker(), loader.stats()
    assert isinstance(supply, NativeSupply)
    notes = supply.notes
    print(
        f"{len(found.source):,} samples: {notes.kept if notes else 0:,} images indexed now, "
        f"{stats['indexed_samples']:,} samples before, {stats['errors']:,} bad"
    )
    print(f"the JPEG index holds {jpeg_index_size()}")
    for error in loader.errors[:_LISTED_ERRORS]:
        print(f"bad: {error}", file=sys.stderr)
    if notes is not None and not notes.has_room:
        raise OSError(
            f"not all could be indexed: {printable(os.fsdecode(_cache_folder.cache_folder()))} is "
            "full or read-only, or TURBOLOADER_JPEG_INDEX_BYTES is too low"
        )
