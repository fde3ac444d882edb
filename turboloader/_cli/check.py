"""`turboloader check`: reads a whole data set, and lists what is bad in it."""

import argparse
import json
from collections.abc import Iterator
from typing import Any

from turboloader import DataError
from turboloader._cli import options
from turboloader._cli.coverage import Coverage, Job
from turboloader._cli.sweep import Bar, Sweep
from turboloader._sources.base import MAX_SAMPLE_BYTES
from turboloader._util.errors import listed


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
    parser.set_defaults(run=_run, status_of_failure=2)


def _faults(jobs: list[Job], max_sample_bytes: int, bar: Bar) -> Iterator[DataError]:
    """One for each bad sample, however many of its fields are."""
    seen = set()
    for source, columns, expected in jobs:
        for error in Sweep(source, columns, max_sample_bytes).faults(bar):
            assert error.index is not None
            place = (source.locate(error.index), error.index)
            if place not in seen and (expected is None or expected[error.index]):
                seen.add(place)
                yield error


def _facts(error: DataError) -> dict[str, Any]:
    return {"path": error.path, "index": error.index, "field": error.field, "message": str(error)}


def _run(arguments: argparse.Namespace) -> int:
    coverage = Coverage(arguments.fields, arguments.groups)
    with options.collected_warnings() as warned:
        coverage.add(options.path_of(arguments))
    notes = list(map(str, warned))
    bad_files = list(coverage.refused.values())
    fields = {x.name: x.is_image for job in coverage.jobs for x in job.columns}
    if not arguments.json:
        for note in notes:
            options.print_note(note)
        for error in bad_files:
            print(error)

    bar = Bar("checking", sum(len(job.source) for job in coverage.jobs))
    bad_samples = []
    with bar.shown():
        for error in _faults(coverage.jobs, arguments.max_sample_bytes, bar):
            bad_samples.append(error)
            if not arguments.json:
                bar.print(str(error))

    if arguments.json:
        report = {
            "samples": coverage.samples,
            "fields": [{"name": name, "as_images": fields[name]} for name in fields],
            "bad_samples": list(map(_facts, bad_samples)),
            "bad_files": list(map(_facts, bad_files)),
            "notes": notes,
        }
        print(json.dumps(report, indent=2))
    else:
        names = [f"{name} (as images)" if fields[name] else name for name in fields]
        print(f"fields: {listed(names) or 'none'}")
        files = f", and {len(bad_files):,} bad file(s)" if bad_files else ""
        print(f"{coverage.samples:,} samples read, {len(bad_samples):,} bad{files}")
    return int(bool(bad_samples or bad_files))
