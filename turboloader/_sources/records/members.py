"""Tracks which members the samples of WebDataset shards have, and which records hold them."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._sources.records.base import decoded

_NO_SAMPLE = 2**32 - 1


class Members:
    """The members of all the shards, by suffix.

    A record is a run of members with one key. See csrc/formats/records/webdataset.h.

    Attributes:
        suffixes: How many records have each suffix, in the order of their first appearance.
        non_integers: How many members of each suffix hold no integer, though they usually would.
        links: The rows that `_core.MemberReader` takes.
        count: The number of samples.
    """

    def __init__(self, summaries: Sequence[_core.MemberSummary]) -> None:
        numbers: dict[tuple[str, ...], int] = {}
        lists, samples, links = [], [], []
        self.non_integers = collections.Counter[str]()
        self.count = records = 0
        is_sorted = not any(len(summary.sample_of_record) for summary in summaries)
        for summary in summaries:
            suffixes = (tuple(decoded(each).split("/")[:-1]) for each in summary.lists)
            own = [numbers.setdefault(each, len(numbers)) for each in suffixes]
            lists.append(np.array(own, np.min_scalar_type(len(numbers)))[summary.list_of_record])
            links.append(summary.links + np.array([records, 0, records, 0], np.uint64))
            self.non_integers.update({decoded(x): n for x, n in summary.non_integers.items()})
            records += len(lists[-1])
            if not is_sorted:
                samples.append(self._count_on(summary.sample_of_record, len(lists[-1])))
        self.count = records if is_sorted else self.count
        self.links: NDArray[np.uint64] = np.concatenate(links)
        self._lists = list(numbers)  # Most records have the same list of suffixes.
        self._list_of_record = np.concatenate(lists)
        self._sample_of_record = None if is_sorted else np.concatenate(samples)
        self.suffixes = collections.Counter[str]()
        for each, count in zip(self._lists, np.bincount(self._list_of_record), strict=True):
            self.suffixes.update(dict.fromkeys(each, int(count)))

    def having(self, choices: Sequence[str]) -> NDArray[np.bool_]:
        """Says for each sample whether it has any of these suffixes."""
        found = self._records_having(choices)
        if self._sample_of_record is None:
            return found
        return np.bincount(self._sample_of_record[found], minlength=self.count) > 0

    def records_of(self, choices: Sequence[str] = ()) -> NDArray[np.int64] | None:
        """Returns each sample's record with the first of `choices` that it has, or else its first.

        The result is None if each record is a sample.
        """
        if (samples := self._sample_of_record) is None:
            return None
        records = np.unique(samples, return_index=True)[1][-self.count :].astype(np.int64)
        for suffix in reversed(choices):
            found = np.flatnonzero(self._records_having([suffix]))
            records[samples[found]] = found
        return records

    def _count_on(self, own: NDArray[Any], records: int) -> NDArray[np.int64]:
        """Numbers one shard's samples after those before it. A record of no sample gets -1."""
        own = own.astype(np.int64) if len(own) else np.arange(records)
        samples = np.where(own == _NO_SAMPLE, -1, self.count + own)
        self.count = max(self.count, int(samples.max(initial=-1)) + 1)
        return samples

    def _records_having(self, choices: Sequence[str]) -> NDArray[np.bool_]:
        lists = np.array([not set(choices).isdisjoint(each) for each in self._lists])
        return np.asarray(lists[self._list_of_record])
