"""Parses the benchmark's arguments, runs it and writes its report."""

import argparse
import contextlib
import dataclasses
import functools
import json
import os
import statistics
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress

import turboloader
from turboloader._cli import options
from turboloader._cli.bench import report
from turboloader._cli.bench.contenders import (
    TORCH,
    TURBOLOADER,
    Contender,
    is_installed,
    ours,
    usual_peers,
)
from turboloader._cli.bench.photos import write_photos
from turboloader._cli.bench.race import Race
from turboloader._cli.bench.workload import RECIPES, Workload, default_images
from turboloader._cli.options import add_selection
from turboloader._util.cpus import usable_cpus
from turboloader._util.devices import choose_device
from turboloader._util.platform import cpu_name


def _at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return integer


def configure(
    parser: argparse.ArgumentParser,
    more_peers: Callable[[Workload], Sequence[Contender]] = lambda workload: (),
) -> None:
    add = parser.add_argument
    add("path", nargs="?", metavar="PATH", help="a dataset (default: generate some images)")
    add_selection(parser)
    add("--recipe", choices=RECIPES, default="train", help="for encoded images (default: train)")
    for flag, least, default, meaning in (
        ("--samples", 1, None, "use at most this many (default: 3200 images, or 50000 others)"),
        ("--batch-size", 1, None, "samples in a batch (default: 64 images, or 256 others)"),
        ("--cache-bytes", 0, 0, "turboloader's budget for decoded samples (default: 0)"),
        ("--rounds", 1, 3, "turns for each loader (default: 3)"),
        ("--epochs", 2, 3, "epochs in a turn (default: 3)"),
    ):
        add(flag, type=_at_least(least), default=default, metavar="N", help=meaning)
    add(
        "--device",
        choices=["cuda"],
        help="deliver to the GPU (the defaults become 25600 images, in batches of 256)",
    )
    add("--draft", action="store_true", help="let turboloader decode JPEGs at a reduced size")
    add("--json", nargs="?", const="-", metavar="FILE", help="write JSON to FILE, or print it")
    add("--plot", nargs="?", const="bench.png", metavar="FILE", help="save a chart (bench.png)")
    parser.set_defaults(run=functools.partial(_run, more_peers=more_peers))


def _check_ahead(arguments: argparse.Namespace, contenders: Sequence[Contender]) -> None:
    """Whatever would fail at the end should fail before minutes are spent."""
    missing = {package for contender in contenders for package in contender.missing()}
    if arguments.plot and not is_installed("matplotlib"):
        missing.add("matplotlib")
    if missing:
        raise ModuleNotFoundError(f"the benchmark needs: pip install {' '.join(sorted(missing))}")
    try:
        choose_device(arguments.device, "torch")
    except RuntimeError as error:
        raise ValueError(*error.args) from None
    for output in (arguments.json, arguments.plot):
        if output in (None, "-"):
            continue
        if os.path.isdir(output):
            raise ValueError(f"{output} is a folder; give PATH ahead of --json and --plot")
        if not os.access(Path(output).parent, os.W_OK):
            raise ValueError(f"cannot write {output}: its folder is missing or read-only")
    if arguments.plot and Path(arguments.plot).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--plot writes .png, .svg or .pdf, not {arguments.plot}")


def _gpu_name() -> str:
    import torch

    return torch.cuda.get_device_name()


def _measure(
    arguments: argparse.Namespace,
    more_peers: Callable[[Workload], Sequence[Contender]],
    path: str,
    progress: Progress,
) -> dict[str, Any]:
    choices = (arguments.fields, options.of(arguments), arguments.samples)
    workload = Workload.plan(
        path, *choices, arguments.recipe, arguments.batch_size, arguments.device
    )
    workload = dataclasses.replace(
        workload, cache_bytes=arguments.cache_bytes, draft=arguments.draft
    )
    contenders = [ours(workload), *usual_peers(workload), *more_peers(workload)]
    _check_ahead(arguments, contenders)
    task = progress.add_task("")
    race = Race(
        contenders,
        workload,
        usable_cpus(),
        arguments.rounds,
        arguments.epochs,
        on_epoch=lambda: progress.update(task, advance=1, refresh=True),
        on_stage=lambda stage: _announce(progress, task, stage),
    )
    progress.update(task, total=race.total_epochs())
    return {
        "path": arguments.path,
        "generated": arguments.path is None,
        "format": workload.format,
        "fields": workload.names,
        "samples": workload.samples,
        "mean_file_bytes": statistics.fmean(map(os.path.getsize, race.paths)),
        "cache_bytes": workload.cache_bytes,
        "draft": workload.draft,
        "recipe": RECIPES[workload.recipe] if any(workload.are_images) else None,
        "shuffle": workload.shuffle,
        "batch_size": workload.batch_size,
        "rounds": arguments.rounds,
        "epochs": arguments.epochs,
        "cpu": cpu_name(),
        "cpus": race.cpus,
        "gpu": _gpu_name() if workload.device else None,
        **turboloader.build_info(),
        "results": race.run(),
    }


def _announce(progress: Progress, task: Any, stage: str) -> None:
    progress.update(task, description=stage, refresh=True)
    if not progress.console.is_terminal:  # Only a terminal shows the bar.
        progress.console.print(stage)


def _run(
    arguments: argparse.Namespace, more_peers: Callable[[Workload], Sequence[Contender]]
) -> None:
    _check_ahead(arguments, [TURBOLOADER, TORCH])
    with contextlib.ExitStack() as stack:
        # The bar is redrawn only between epochs, so that it takes no CPU from them.
        progress = Progress(console=Console(stderr=True), auto_refresh=False, transient=True)
        stack.enter_context(progress)
        path = arguments.path
        if path is None:
            path = stack.enter_context(tempfile.TemporaryDirectory(prefix="turboloader-bench-"))
            count = arguments.samples or default_images(arguments.device)
            task = progress.add_task("", total=count)
            _announce(progress, task, "generating photo-like JPEGs")
            advance = functools.partial(progress.update, task, advance=1, refresh=True)
            write_photos(Path(path), count, advance)
            progress.remove_task(task)
        results = _measure(arguments, more_peers, path, progress)

    if arguments.json == "-":
        print(json.dumps(results, indent=2))
    else:
        report.print_table(results, Console(markup=False, highlight=False, emoji=False))
        if arguments.json:
            Path(arguments.json).write_text(json.dumps(results, indent=2) + "\n")
    if arguments.plot:
        report.save_plot(results, arguments.plot)
