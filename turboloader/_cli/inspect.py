"""`turboloader inspect` shows what a dataset holds, and a line that loads it."""

import argparse
import json
import sys
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from turboloader._cli import options, sequences
from turboloader._cli.suggestion import loader_code, suggest
from turboloader._cli.summary import FieldSummary
from turboloader._fields.box_labels import InstanceMasks
from turboloader._util.errors import listed, printable
from turboloader._util.urls import without_secrets


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_dataset(parser)
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    meaning = "for episodes, the rows at their start and end that are no samples"
    parser.add_argument("--margin", type=int, nargs=2, metavar="N", help=meaning)
    parser.set_defaults(run=_run)


def _facts(field: FieldSummary) -> dict[str, Any]:
    column = field.column
    encoded = "encoded image" if field.is_image else None
    if field.media:
        encoded = type(field.media).__name__.lower()
    if isinstance(field.meaning, InstanceMasks):
        encoded = "instance masks"
    return {
        "name": field.name,
        "samples": field.samples,
        "shape": None if encoded else column.shape,
        "type": encoded or str(column.dtype or column.kind),
        "chunks": column.chunks,
        "codec": column.codec or None,
        "native": column.native,
    }


def _cell(key: str, value: Any) -> str:
    if key == "native":
        return "yes" if value else "no (fallback)"
    if key == "samples":
        return f"{value:,}"
    text = "-" if value is None else str(value)
    return text.replace("None", "*") if key == "shape" else printable(text)


def _run(arguments: argparse.Namespace) -> None:
    path = options.path_of(arguments)
    with options.collected_warnings() as notes:
        dataset, obstacle = suggest(path, arguments.fields, options.of(arguments))
        episodes = None if arguments.fields else sequences.propose(path, dataset, arguments.margin)
    if arguments.margin and episodes is None:
        raise ValueError(
            "--margin is for episodes as robomimic, diffusion_policy or RLDS have them"
        )
    for note in notes:
        options.print_note(note)

    path = without_secrets(path) if isinstance(path, str) else list(map(without_secrets, path))
    source, fields = dataset.source, list(map(_facts, dataset.all_fields))
    code, classes = None if obstacle else loader_code(path, dataset), getattr(source, "classes", [])
    if episodes is not None:
        code, obstacle = episodes.code(path), None
    if arguments.json:
        report = {"format": source._format, "samples": len(source), "fields": fields}
        report |= {"classes": classes, "code": code, "doubt": obstacle}
        print(json.dumps(report, indent=2))
        return
    table = Table(box=box.SIMPLE_HEAD)
    for key in fields[0]:
        table.add_column({"name": "field"}.get(key, key).capitalize(), overflow="fold")
    for facts in fields:
        table.add_row(*(Text(_cell(key, value)) for key, value in facts.items()))
    print(f"{source._format}: {len(source):,} samples")
    Console(width=None if sys.stdout.isatty() else 200).print(table)
    if episodes is not None:
        print(f"{episodes.steps!r}\n")
    if classes:
        print(f"{len(classes):,} classes, numbered from 0: {listed(classes)}\n")
    print(code or printable(f"No line is sure to load this rightly, since {obstacle}."))
