"""What it takes to read every field of a data set, even those that no one loader could."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import turboloader
from turboloader import DataError
from turboloader._cli.survey import FieldSummary, Survey, survey
from turboloader._io.mounts import Mounts
from turboloader._sources.base import Source
from turboloader._sources.opening import files_of
from turboloader._util.errors import bad_file, listed, warn


class Job(NamedTuple):
    source: Source
    columns: list[FieldSummary]
    expected: NDArray[np.bool_] | None = None  # The samples that have the field, if not all do.


@dataclasses.dataclass
class Coverage:
    """Whatever it is more lenient about than a plain `Loader` would be, it warns of."""

    fields: list[str] | None
    groups: str | None
    samples: int = 0
    jobs: list[Job] = dataclasses.field(default_factory=list)
    refused: dict[str | None, DataError] = dataclasses.field(default_factory=dict)  # By path.

    def add(self, path: Any) -> None:
        """A data set; or, if that is refused, each of its files that is not."""
        mounts = Mounts(None, 0)
        try:
            found = self._survey(path)
            is_tar = isinstance(found.source, turboloader.WebDataset)
            jobs = list((_of_members if is_tar else _of_lengths)(path, found))
        except DataError as error:
            self.refused.setdefault(error.path, error)
            files = files_of(path, mounts)
            for file in files if len(files) > 1 else []:
                self.add([file])
            return
        if not len(found.source):
            first = str(files_of(path, mounts)[0])
            self.refused[first] = bad_file(first, "it holds no samples")
        self.samples += len(jobs[0].source)
        self.jobs += jobs
        if isinstance(found.source, turboloader.HDF5 | turboloader.Zarr) and not self.fields:
            for file in files_of(path, mounts)[1:]:
                self._add_extras(file, {column.name for column in found.columns})

    def _survey(self, path: Any) -> Survey:
        found = survey(path, self.fields, self.groups)
        if found.options.get("raw"):
            warn("the records are no Examples, so only their checksums are checked; use raw=True")
        if ragged := [x.name for x in found.columns if isinstance(x.field, turboloader.Array)]:
            warn(f"samples may differ in shape, and then need pad=, in {listed(ragged)}")
        return found

    def _add_extras(self, file: str, known: set[str]) -> None:
        """A data set has the arrays of its first file."""
        if extras := [x.name for x in self._survey([file]).columns if x.name not in known]:
            warn(f"{file} has arrays that the first file lacks: {listed(extras)}")
            for name in extras:
                self.jobs += _of_lengths([file], survey([file], [name], self.groups))


def _opened(path: Any, columns: list[FieldSummary], **options: Any) -> Job:
    return Job(turboloader.open(path, [column.field for column in columns], **options), columns)


def _of_lengths(path: Any, found: Survey) -> Iterator[Job]:
    yield Job(found.source, found.chosen)
    if len(found.groups) > 1:
        lengths = [f"{group[0].name} has {group[0].samples:,}" for group in found.groups]
        warn(f"the fields differ in their rows, so a loader must name some: {listed(lengths, 5)}")
    for group in found.groups:
        if group[0] not in found.chosen:
            yield _opened(path, group, **found.options)


def _of_members(path: Any, found: Survey) -> Iterator[Job]:
    """A sample is bad if it lacks a member that most have. Rarer ones are read where they are."""
    names = {column.name for column in found.chosen}
    others = [column for column in found.columns if column.name not in {*names, "__key__"}]
    whole = turboloader.open(path, [column.field for column in found.chosen])
    assert isinstance(whole, turboloader.WebDataset)
    alternatives = {choice for name in names for choice in whole._choices(name)}
    usual = [x for x in others if 2 * x.samples > len(whole) and x.name not in alternatives]
    yield _opened(path, found.chosen + usual)
    for column in (each for each in others if each not in usual):
        warn(f"only {column.samples:,} of {len(whole):,} samples have the member {column.name}")
        yield _opened(path, [column])._replace(expected=whole._having([column.name]))
