"""Reads every sample of a source to find the bad ones, and shows the progress."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.text import Text

from turboloader import DataError, Image, Video, transforms
from turboloader._cli.summary import FieldSummary
from turboloader._fields.declarations import Field
from turboloader._loader.validation import Validation
from turboloader._sources.base import MAX_SAMPLE_BYTES, Source

_BATCH_BYTES = 2**24


class ProgressBar:
    """Draws a bar on stderr if that is a terminal, and otherwise prints a line for each tenth."""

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
        """Prints a line to stdout, above the bar if they share a terminal."""
        if self._bar.console.is_terminal and sys.stdout.isatty():
            self._bar.console.print(Text(line), soft_wrap=True)
        else:
            print(line, flush=True)


def _to_check(field: FieldSummary) -> Field:
    if isinstance(field.media, Video):
        return dataclasses.replace(field.media, start="spread")
    return field.declaration if field.is_image or field.media else field.name


class Validator:
    """Reads some fields of every sample. It makes no batches, so samples need not be alike."""

    def __init__(
        self,
        source: Source,
        summaries: Sequence[FieldSummary],
        max_sample_bytes: int = MAX_SAMPLE_BYTES,
    ) -> None:
        fields = [_to_check(field) for field in summaries]
        images = [x.name for x in fields if isinstance(x, Image | Video)]
        sample_bytes = sum(2**16 if x.is_image or x.media else x.bytes for x in summaries)
        # The crop does not decide whether an image is bad, and even the smallest indexes a JPEG.
        self._validation = Validation(
            source,
            min(max(_BATCH_BYTES // max(sample_bytes, 1), 1), 1024),
            fields=fields,
            transform=dict.fromkeys(images, transforms.CenterCrop(1)) or None,
            max_sample_bytes=max_sample_bytes,
        )
        self.executor = self._validation.executor
        self.indexed_before = 0

    def errors(self, bar: ProgressBar) -> Iterator[DataError]:
        """Yields the error of every bad value, in order. A loader lists only its first thousand."""
        for batch in self._validation.batches():
            self.indexed_before += batch.indexed_samples
            yield from batch.errors
            bar.advance(batch.samples)
