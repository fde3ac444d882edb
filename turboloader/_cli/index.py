"""`turboloader index` builds a dataset's indexes ahead of training."""

import argparse
import os
import sys

from turboloader._cli import options
from turboloader._cli.cache import jpeg_index_size
from turboloader._cli.summary import summarise
from turboloader._cli.validation import ProgressBar, Validator
from turboloader._util import cache_folder
from turboloader._util.errors import printable

_LISTED_ERRORS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_dataset(parser)
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    if not (cache_folder.jpeg_index_is_on() and cache_folder.cache_folder()):
        raise ValueError("the index is off: see TURBOLOADER_JPEG_INDEX and TURBOLOADER_CACHE_DIR")
    # Opening the dataset already indexes any files of records.
    dataset = summarise(options.path_of(arguments), arguments.fields, options.of(arguments))
    total = len(dataset.source)
    if not (images := [field for field in dataset.chosen if field.is_image or field.media]):
        print(f"{total:,} samples, and no encoded images to index")
        return

    validator, bar = Validator(dataset.source, images), ProgressBar("indexing", total)
    with bar.shown():
        errors = list(validator.errors(bar))
    jpeg_index = validator.executor.jpeg_index
    if not any(field.is_image for field in images):
        print(f"{total:,} samples: {total - len(errors):,} files indexed, {len(errors):,} bad")
    else:
        print(
            f"{total:,} samples: {jpeg_index.kept if jpeg_index else 0:,} images indexed now, "
            f"{validator.indexed_before:,} samples before, {len(errors):,} bad"
        )
        print(f"the JPEG index holds {jpeg_index_size()}")
    for error in errors[:_LISTED_ERRORS]:
        print(f"bad: {error}", file=sys.stderr)
    if jpeg_index is not None and not jpeg_index.has_room:
        raise OSError(
            f"not all could be indexed: {printable(os.fsdecode(cache_folder.cache_folder()))} is "
            "full or read-only, or TURBOLOADER_JPEG_INDEX_BYTES is too low"
        )
