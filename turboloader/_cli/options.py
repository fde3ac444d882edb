"""The arguments by which commands are told of a data set."""

import argparse
import contextlib
import sys
import warnings
from collections.abc import Iterator

from turboloader._util.errors import printable


def add_data_set(parser: argparse.ArgumentParser) -> None:
    meaning = "a file, folder, glob, brace range or URL"
    parser.add_argument("path", nargs="+", metavar="PATH", help=meaning)
    add_selection(parser)


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--fields", nargs="+", metavar="NAME", help="only these fields")
    parser.add_argument("--groups", metavar="PATTERN", help="HDF5 or Zarr groups to take as files")


def path_of(arguments: argparse.Namespace) -> str | list[str]:
    """One may be a pattern. Several are what the shell has made of one."""
    paths: list[str] = arguments.path
    return paths[0] if len(paths) == 1 else paths


@contextlib.contextmanager
def collected_warnings() -> Iterator[list[Warning]]:
    """By the end, the list has each once."""
    distinct: list[Warning] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield distinct
    messages = (each.message for each in caught)
    distinct += {str(each): each for each in messages if isinstance(each, Warning)}.values()


def print_note(note: object) -> None:
    print(f"note: {printable(str(note))}", file=sys.stderr)
