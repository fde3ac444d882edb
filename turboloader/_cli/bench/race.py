"""Tunes the contenders, runs them in alternating rounds, and sums up."""

import dataclasses
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from turboloader._cli.bench.contenders import Contender
from turboloader._cli.bench.trial import Trial, run_trial
from turboloader._cli.bench.workload import Workload

_TUNING_EPOCHS = 2
_MOST_WARM_BYTES = 2**32  # Only so much of a file is warmed. The samples are at its front.


def _spread(values: Sequence[float]) -> dict[str, float]:
    return {"median": statistics.median(values), "min": min(values), "max": max(values)}


@dataclasses.dataclass
class Race:
    contenders: Sequence[Contender]
    workload: Workload
    cpus: int
    rounds: int
    epochs: int
    on_epoch: Callable[[], None] = lambda: None
    on_stage: Callable[[str], None] = lambda description: None

    def __post_init__(self) -> None:
        self.paths = self.workload.stored_files()

    def total_epochs(self) -> int:
        tuning = sum(len(self._to_try(contender)) for contender in self.contenders)
        return tuning * _TUNING_EPOCHS + len(self.contenders) * (self.rounds * self.epochs + 1)

    def run(self) -> list[dict[str, Any]]:
        tuning = {contender: self._tune(contender) for contender in self.contenders}
        workers = {
            contender: max(
                rates or contender.worker_counts(self.cpus), key=lambda n: rates.get(n, 0)
            )
            for contender, rates in tuning.items()
        }
        trials: dict[Contender, list[Trial]] = {contender: [] for contender in self.contenders}
        for number in range(self.rounds):
            for contender in self.contenders[:: -1 if number % 2 else 1]:
                self.on_stage(f"round {number + 1} of {self.rounds}: {contender.name}")
                self._warm_page_cache()
                trials[contender].append(
                    run_trial(
                        contender,
                        self.workload,
                        workers[contender],
                        self.epochs,
                        number == 0,
                        self.on_epoch,
                    )
                )
        return [_summary(c.name, workers[c], tuning[c], trials[c]) for c in self.contenders]

    def _to_try(self, contender: Contender) -> Sequence[int]:
        counts = contender.worker_counts(self.cpus)
        return counts if len(counts) > 1 else []

    def _tune(self, contender: Contender) -> dict[int, float]:
        """Returns the samples a second of a later epoch, for each number of workers."""
        rates = {}
        for workers in self._to_try(contender):
            self.on_stage(f"tuning {contender.name}: {workers} workers")
            self._warm_page_cache()
            trial = run_trial(
                contender, self.workload, workers, _TUNING_EPOCHS, False, self.on_epoch
            )
            rates[workers] = trial.rates[-1]
        return rates

    def _warm_page_cache(self) -> None:
        for path in self.paths:
            with open(path, "rb") as file:
                for _ in range(_MOST_WARM_BYTES // 2**24):
                    if not file.read(2**24):
                        break


def _summary(
    name: str, workers: int, tuning: dict[int, float], trials: list[Trial]
) -> dict[str, Any]:
    return {
        "name": name,
        "workers": workers,
        "samples_per_second_by_workers": tuning,
        "first_epoch_samples_per_second": _spread([trial.rates[0] for trial in trials]),
        "later_epochs_samples_per_second": _spread([r for t in trials for r in t.rates[1:]]),
        "cpu_seconds_per_sample": statistics.median(t.cpu_seconds_per_sample for t in trials),
        "first_batch_seconds": statistics.median(trial.first_batch_seconds for trial in trials),
        "peak_pss_added_bytes": trials[0].peak_bytes,
        "peak_gpu_bytes": trials[0].peak_gpu_bytes,
        "pss_added_bytes_after_each_epoch": trials[0].bytes_after_epoch,
    }
