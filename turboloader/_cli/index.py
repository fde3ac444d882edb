"""`turboloader index`: builds a data set's indexes ahead of training."""

import argparse
import os
import sys

from turboloader._cli import options
from turboloader._cli.cache import jpeg_index_size
from turboloader._cli.survey import survey
from turboloader._cli.sweep import Bar, Sweep
from turboloader._util import cache_folder
from turboloader._util.errors import printable

_LISTED_ERRORS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_data_set(parser)
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    if not (cache_folder.jpeg_index_is_on() and cache_folder.cache_folder()):
        raise ValueError("the index is off: see TURBOLOADER_JPEG_INDEX and TURBOLOADER_CACHE_DIR")
    # This indexes files of records.
    found = survey(options.path_of(arguments), arguments.fields, arguments.groups)
    total = len(found.source)
    if not (images := [column for column in found.chosen if column.is_image]):
        print(f"{total:,} samples, and no encoded images to index")
        return

    sweep, bar = Sweep(found.source, images), Bar("indexing", total)
    with bar.shown():
        errors = list(sweep.faults(bar))
    notes = sweep.executor.jpeg_index
    print(
        f"{total:,} samples: {notes.kept if notes else 0:,} images indexed now, "
        f"{sweep.indexed_before:,} samples before, {len(errors):,} bad"
    )
    print(f"the JPEG index holds {jpeg_index_size()}")
    for error in errors[:_LISTED_ERRORS]:
        print(f"bad: {error}", file=sys.stderr)
    if notes is not None and not notes.has_room:
        raise OSError(
            f"not all could be indexed: {printable(os.fsdecode(cache_folder.cache_folder()))} is "
            "full or read-only, or TURBOLOADER_JPEG_INDEX_BYTES is too low"
        )
