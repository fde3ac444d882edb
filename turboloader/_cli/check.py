"""`turboloader check` reads a whole dataset, and lists what is bad in it."""

import argparse
import json
from collections.abc import Iterator
from typing import Any

from turboloader import DataError
from turboloader._cli import check_objects, options
from turboloader._cli.check_plan import CheckPlan, FieldCheck
from turboloader._cli.validation import ProgressBar, Validator
from turboloader._sources.annotated.base import AnnotatedImages
from turboloader._sources.base import MAX_SAMPLE_BYTES
from turboloader._util.errors import listed


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_dataset(parser)
    parser.add_argument(
        "--max-sample-bytes",
        type=int,
        default=MAX_SAMPLE_BYTES,
        metavar="N",
        help="a sample or chunk that decodes to more is bad (default: %(default)s)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the list")
    parser.set_defaults(run=_run, status_of_failure=2)


def _bad_samples(
    checks: list[FieldCheck], max_sample_bytes: int, bar: ProgressBar
) -> Iterator[DataError]:
    """Yields one error for each bad sample, even if several of its fields are bad, or bad box."""
    seen = set()
    for source, fields, expected in checks:
        if isinstance(source, AnnotatedImages):
            yield from check_objects.errors(source, [x.name for x in fields], max_sample_bytes, bar)
            continue
        for error in Validator(source, fields, max_sample_bytes).errors(bar):
            assert error.index is not None
            place = (source.locate(error.index), error.index)
            if place not in seen and (expected is None or expected[error.index]):
                seen.add(place)
                yield error


def _facts(error: DataError) -> dict[str, Any]:
    return {"path": error.path, "index": error.index, "field": error.field, "message": str(error)}


def _run(arguments: argparse.Namespace) -> int:
    plan = CheckPlan(arguments.fields, options.of(arguments))
    with options.collected_warnings() as warned:
        plan.add(options.path_of(arguments))
    notes = list(map(str, warned))
    bad_files = list(plan.refused.values())
    for source in (x.source for x in plan.checks if isinstance(x.source, AnnotatedImages)):
        bad_files += check_objects.labels_without_images(source)
        notes += source._notes()
    fields = {x.name: x.is_image for check in plan.checks for x in check.fields}
    if not arguments.json:
        for note in notes:
            options.print_note(note)
        for error in bad_files:
            print(error)

    bar = ProgressBar("checking", sum(len(check.source) for check in plan.checks))
    bad_samples = []
    with bar.shown():
        for error in _bad_samples(plan.checks, arguments.max_sample_bytes, bar):
            bad_samples.append(error)
            if not arguments.json:
                bar.print(str(error))

    if arguments.json:
        report = {
            "samples": plan.samples,
            "fields": [{"name": name, "as_images": fields[name]} for name in fields],
            "bad_samples": list(map(_facts, bad_samples)),
            "bad_files": list(map(_facts, bad_files)),
            "notes": notes,
        }
        print(json.dumps(report, indent=2))
    else:
        names = [f"{name} (as images)" if fields[name] else name for name in fields]
        print(f"fields: {listed(names) or 'none'}")
        count = len({(error.path, error.index) for error in bad_samples})
        files = f", and {len(bad_files):,} bad file(s)" if bad_files else ""
        print(f"{plan.samples:,} samples read, {count:,} bad{files}")
    return int(bool(bad_samples or bad_files))
