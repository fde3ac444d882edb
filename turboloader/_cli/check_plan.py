"""Plans how to read every field of a dataset, even if no one loader could read them all."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import turboloader
from turboloader import DataError
from turboloader._cli.summary import DatasetSummary, FieldSummary, summarise
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources.base import Source
from turboloader._sources.opening import files_of
from turboloader._util.errors import bad_file, listed, warn


class FieldCheck(NamedTuple):
    """Some fields that are read together, and a source that gives them."""

    source: Source
    fields: list[FieldSummary]
    expected: NDArray[np.bool_] | None = None  # It marks the samples that have a rare field.


@dataclasses.dataclass
class CheckPlan:
    """Collects the checks for a dataset. It warns wherever it accepts more than `Loader` would."""

    fields: list[str] | None
    options: dict[str, Any]
    samples: int = 0
    checks: list[FieldCheck] = dataclasses.field(default_factory=list)
    refused: dict[str | None, DataError] = dataclasses.field(default_factory=dict)  # By path.

    def add(self, path: Any) -> None:
        """Adds a dataset. If that cannot be opened, it adds each of its files that can."""
        remote_paths = RemotePaths(None, 0)
        try:
            dataset = self._summarise(path)
            is_tar = isinstance(dataset.source, turboloader.WebDataset)
            checks = list((_checks_of_members if is_tar else _checks_by_length)(path, dataset))
        except DataError as error:
            self.refused.setdefault(error.path, error)
            files = files_of(path, remote_paths)
            for file in files if len(files) > 1 else []:
                self.add([file])
            return
        if not len(dataset.source):
            first = str(files_of(path, remote_paths)[0])
            self.refused[first] = bad_file(first, "it holds no samples")
        self.samples += len(checks[0].source)
        self.checks += checks
        if isinstance(dataset.source, turboloader.HDF5 | turboloader.Zarr) and not self.fields:
            for file in files_of(path, remote_paths)[1:]:
                self._add_extras(file, {field.name for field in dataset.all_fields})

    def _summarise(self, path: Any) -> DatasetSummary:
        dataset = summarise(path, self.fields, self.options)
        if dataset.options.get("raw"):
            warn("the records are no Examples, so only their checksums are checked; use raw=True")
        if ragged := [
            x.name for x in dataset.all_fields if isinstance(x.declaration, turboloader.Array)
        ]:
            warn(f"samples may differ in shape, and then need pad=, in {listed(ragged)}")
        return dataset

    def _add_extras(self, file: str, known: set[str]) -> None:
        """Adds the arrays that only a later file has, which the dataset as a whole leaves out."""
        if extras := [x.name for x in self._summarise([file]).all_fields if x.name not in known]:
            warn(f"{file} has arrays that the first file lacks: {listed(extras)}")
            for name in extras:
                self.checks += _checks_by_length([file], summarise([file], [name], self.options))


def _opened(path: Any, summaries: list[FieldSummary], **options: Any) -> FieldCheck:
    return FieldCheck(
        turboloader.open(path, [field.declaration for field in summaries], **options), summaries
    )


def _checks_by_length(path: Any, dataset: DatasetSummary) -> Iterator[FieldCheck]:
    """Fields with different numbers of rows are read apart."""
    yield FieldCheck(dataset.source, dataset.chosen)
    if len(dataset.groups) > 1:
        lengths = [f"{group[0].name} has {group[0].samples:,}" for group in dataset.groups]
        warn(f"the fields differ in their rows, so a loader must name some: {listed(lengths, 5)}")
    for group in dataset.groups:
        if group[0] not in dataset.chosen:
            yield _opened(path, group, **dataset.options)


def _checks_of_members(path: Any, dataset: DatasetSummary) -> Iterator[FieldCheck]:
    """A sample is bad if it lacks a member that most have. Rarer ones are read where they are."""
    names = {field.name for field in dataset.chosen}
    others = [field for field in dataset.all_fields if field.name not in {*names, "__key__"}]
    whole = turboloader.open(path, [field.declaration for field in dataset.chosen])
    assert isinstance(whole, turboloader.WebDataset)
    alternatives = {choice for name in names for choice in whole._choices(name)}
    usual = [x for x in others if 2 * x.samples > len(whole) and x.name not in alternatives]
    yield _opened(path, dataset.chosen + usual)
    for field in (each for each in others if each not in usual):
        warn(f"only {field.samples:,} of {len(whole):,} samples have the member {field.name}")
        yield _opened(path, [field])._replace(expected=whole._having([field.name]))
