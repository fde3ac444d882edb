"""Reads every sample of a source for its faults alone, and shows how that is going."""

import contextlib
import sys
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.text import Text

from turboloader import DataError, transforms
from turboloader._cli.survey import FieldSummary
from turboloader._loader.validation import Validation
from turboloader._sources.base import MAX_SAMPLE_BYTES, Source

_BATCH_BYTES = 2**24


class Bar:
    """On a terminal a bar, and elsewhere a line for each tenth. Both go to stderr."""

    def __init__(self, title: str, total: int) -> None:
        self._title, self._total, self._done = title, total, 0
        console = Console(stderr=True)
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        self._bar = Progress(*columns, console=console, redirect_stdout=False)
        self._task = self._bar.add_task(title, total=total)

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        with self._bar if self._bar.console.is_terminal else contextlib.nullcontext():
            yield

    def advance(self, count: int) -> None:
        before, self._done = self._done, self._done + count
        if self._bar.console.is_terminal:
            self._bar.update(self._task, completed=self._done)
        elif 10 * before // self._total < 10 * self._done // self._total:
            print(f"{self._title}: {self._done:,} of {self._total:,}", file=sys.stderr)

    def print(self, line: str) -> None:
        """To stdout, and so above the bar if they share a terminal."""
        if self._bar.console.is_terminal and sys.stdout.isatty():
            self._bar.console.print(Text(line), soft_wrap=True)
        else:
            print(line, flush=True)


class Sweep:
    """It never puts batches together, so samples need not be alike."""

    def __init__(
        self,
        source: Source,
        columns: Sequence[FieldSummary],
        max_sample_bytes: int = MAX_SAMPLE_BYTES,
    ) -> None:
        images = [column.name for column in columns if column.is_image]
        sample_bytes = sum(2**16 if column.is_image else column.bytes for column in columns)
        # Whether an image is bad does not depend on the crop, and the least one indexes a JPEG.
        self._validation = Validation(
            source,
            min(max(_BATCH_BYTES // max(sample_bytes, 1), 1), 1024),
            fields=[column.field if column.is_image else column.name for column in columns],
            transform=dict.fromkeys(images, transforms.CenterCrop(1)) or None,
            max_sample_bytes=max_sample_bytes,
        )
        self.executor = self._validation.executor
        self.indexed_before = 0

    def faults(self, bar: Bar) -> Iterator[DataError]:
        """All of them, in order. A loader lists only its first thousand."""
        for batch in self._validation:
            self.indexed_before += batch.indexed_samples
            yield from batch.errors
            bar.advance(batch.samples)
