"""The arguments that name a dataset, which several commands share."""

import argparse
import contextlib
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from turboloader._util.errors import printable


def add_dataset(parser: argparse.ArgumentParser) -> None:
    meaning = "a file, folder, glob, brace range or URL"
    parser.add_argument("path", nargs="+", metavar="PATH", help=meaning)
    add_selection(parser)


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--fields", nargs="+", metavar="NAME", help="only these fields")
    parser.add_argument("--groups", metavar="PATTERN", help="HDF5 or Zarr groups to take as files")
    parser.add_argument(
        "--root", metavar="PATH", help="the folder that a table's or COCO's paths count from"
    )
    parser.add_argument("--split", metavar="NAME", help="the split of a YOLO dataset")


def of(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the options for opening the dataset."""
    given = {"groups": arguments.groups, "root": arguments.root, "split": arguments.split}
    return {name: value for name, value in given.items() if value is not None}


def path_of(arguments: argparse.Namespace) -> str | list[str]:
    """A single path may be a pattern. Several paths are a pattern that the shell has expanded."""
    paths: list[str] = arguments.path
    return paths[0] if len(paths) == 1 else paths


@contextlib.contextmanager
def collected_warnings() -> Iterator[list[Warning]]:
    """Yields a list, which holds each distinct warning once the block has ended."""
    distinct: list[Warning] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield distinct
    messages = (each.message for each in caught)
    distinct += {str(each): each for each in messages if isinstance(each, Warning)}.values()


def print_note(note: object) -> None:
    print(f"note: {printable(str(note))}", file=sys.stderr)
