"""`turboloader check`: reads a whole data set, and lists what is bad in it."""

import argparse
import json
from collections.abc import Iterator
from typing import Any

import turboloader
from turboloader import DataError
from turboloader._cli import options
from turboloader._cli.survey import Column, Survey, survey
from turboloader._cli.sweep import Bar, Sweep
from turboloader._sources.mounting import Mounts
from turboloader._sources.opening import files_of
from turboloader._sources.source import MAX_SAMPLE_BYTES, Source

_Job = tuple[Source, list[Column]]


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_data_set(parser)
    parser.add_argument(
        "--max-sample-bytes",
        type=int,
        default=MAX_SAMPLE_BYTES,
        metavar="N",
        help="a sample or chunk that decodes to more is bad (default: %(default)s)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the list")
    parser.set_defaults(run=_run)


def _jobs(path: Any, found: Survey) -> Iterator[_Job]:
    """Between them they read every field. The first has those that a loader would take."""
    taken = {name for column in found.chosen for name in column.name.split(";")} | {"__key__"}
    others = [column for column in found.columns if column.name not in taken]

    def job(columns: list[Column], **given: Any) -> _Job:
        return turboloader.open(path, [column.field for column in columns], **given), columns

    if isinstance(found.source, turboloader.WebDataset):
        # A sample is bad if it lacks a member that most have. Rarer ones are read where they are.
        half = max(column.samples for column in found.columns) / 2
        yield job(found.chosen + [column for column in others if column.samples > half])
        yield from (job([column], missing="drop") for column in others if column.samples <= half)
        return
    yield found.source, found.chosen
    for length in dict.fromkeys(column.samples for column in others):
        yield job([column for column in others if column.samples == length], **found.options)


def _open(arguments: argparse.Namespace) -> tuple[list[list[_Job]], list[DataError]]:
    """The jobs of the data set; or, if that is refused, those of each file that is not."""

    def jobs_of(path: Any) -> list[_Job]:
        return list(_jobs(path, survey(path, arguments.fields, arguments.groups)))

    try:
        return [jobs_of(options.path_of(arguments))], []
    except DataError as error:
        refused = {error.path: error}
    parts, mounts = [], Mounts(None, 0)
    files = files_of(options.path_of(arguments), mounts)
    for file in files if len(files) > 1 else []:
        try:
            parts.append(jobs_of([file]))
        except DataError as error:
            refused.setdefault(error.path, error)
    return parts, list(refused.values())


def _faults(jobs: list[_Job], max_sample_bytes: int, bar: Bar) -> Iterator[DataError]:
    for source, columns in jobs:
        yield from Sweep(source, columns, max_sample_bytes).faults(bar)


def _facts(error: DataError) -> dict[str, Any]:
    return {"path": error.path, "index": error.index, "field": error.field, "message": str(error)}


def _run(arguments: argparse.Namespace) -> int:
    with options.warnings_as_notes() as notes:
        parts, refused = _open(arguments)
    samples = sum(len(jobs[0][0]) for jobs in parts)
    jobs = [job for each in parts for job in each]
    bar = Bar("checking", sum(len(source) for source, _ in jobs))
    listed, count = [], 0
    for error in [] if arguments.json else refused:
        print(error)
    with bar.shown():
        for error in _faults(jobs, arguments.max_sample_bytes, bar):
            count += 1
            if arguments.json:
                listed.append(_facts(error))
            else:
                bar.print(str(error))

    if arguments.json:
        files = list(map(_facts, refused))
        report = {"samples": samples, "bad_samples": listed, "bad_files": files, "notes": notes}
        print(json.dumps(report, indent=2))
    else:
        unread = f"; {len(refused):,} file(s) cannot be opened" if refused else ""
        print(f"{samples:,} samples read, {count:,} bad{unread}")
    return int(bool(count or refused))
