"""Builds the result of `Loader.stats()`, a dict that says what limits the loading when printed."""

import os
from typing import Any

from turboloader._io.paths import is_path
from turboloader._sources.base import Source
from turboloader._util.urls import plain

_LITTLE = 0.05  # Loading that takes less than this share of the loop's time is no limit.
_NAMES = {"read": "reading", "decode": "decoding", "transform": "transforming", "python": "Python"}


def find_limit(totals: dict[str, Any]) -> str | None:
    """Returns the stage that takes the most time, or None if the loop hardly waits."""
    stages, waited = totals["stage_seconds"], totals["wait_seconds"]
    if (
        not totals["samples"]
        or waited + totals["finish_seconds"] < _LITTLE * totals["loop_seconds"]
    ):
        return None
    if totals["finish_seconds"] > waited or not any(stages.values()):
        return "python"
    return str(max(stages, key=stages.get))


def advise(totals: dict[str, Any], workers: int, cpus: int, has_gpu: bool) -> list[str]:
    limit, samples = totals["limit"], totals["samples"]
    if limit is None:
        return []
    is_remote, is_images = totals["requests"] > 0, bool(totals["split"])
    has_idle_cpus = workers < cpus
    ideas = {
        "with room for the data in the source's disk_cache_bytes=, later epochs are local": (
            limit == "read" and is_remote
        ),
        "pack small files into shards, or use larger chunks with shuffle='chunks'": (
            limit == "read" and totals["bytes_read"] < 2**15 * samples
        ),
        "copy the data to a faster disk, or hold it with cache_bytes=": (
            limit == "read" and not is_remote
        ),
        f"raise num_workers from {workers}; there are {cpus} CPUs": (
            has_idle_cpus and (limit != "python" or not totals["native"])
        ),
        "store the data in a format that is decoded natively; see fallback_samples": (
            limit == "decode" and totals["fallback_samples"] > samples / 20
        ),
        "pass device='cuda', so that the GPU decodes and transforms": (
            limit in ("decode", "transform") and is_images and totals["native"] and not has_gpu
        ),
        "hold decoded samples with cache_bytes=, or for large JPEGs use Image(draft=True)": (
            limit == "decode" and not has_gpu and not totals["cached_samples"]
        ),
        "crop or resize first, so that later steps have fewer pixels": limit == "transform",
        "replace callables by native steps, or move them to batch_transform": (
            limit == "python" and totals["native"]
        ),
    }
    return [idea for idea, fits in ideas.items() if fits]


def advise_on_python(dataset: Any, forced_by: str | None, opens_files: bool) -> list[str]:
    """Says how a dataset that runs in Python could leave more of its work to the core."""
    ideas = []
    if forced_by is not None:
        ideas.append(
            f"{forced_by} needs the pixels of a whole JPEG; if you crop or resize before that "
            "call, less is decoded"
        )
    while hasattr(dataset, "indices") and hasattr(dataset, "dataset"):  # It is a subset.
        dataset = dataset.dataset
    if isinstance(dataset, Source):
        return ideas
    if (
        hasattr(dataset, "class_to_idx")
        and hasattr(dataset, "samples")
        and is_path(getattr(dataset, "root", None))
    ):
        source = f"ImageFolder({plain(os.fsdecode(dataset.root))!r})"
    elif opens_files:
        source = "ImageFiles(paths, labels)"
    else:
        return [*ideas, "point the loader at the files, so that it reads them natively"]
    return [*ideas, f"turboloader.{source} would read these images natively, with no Python"]


class Stats(dict[str, Any]):
    def __str__(self) -> str:
        if not (samples := self["samples"]):
            return "No batch has been delivered yet."
        loop, waited, stages = self["loop_seconds"], self["wait_seconds"], self["stage_seconds"]
        loop = max(loop, waited, 1e-9)
        lines = [
            f"{samples:,} samples in {loop:.2f} s ({samples / loop:,.0f} a second), "
            f"of which the loop waited {waited:.2f} s ({waited / loop:.0%})."
        ]
        if total := sum(stages.values()):
            shares = (f"{_NAMES[name]} {spent / total:.0%}" for name, spent in stages.items())
            lines.append(f"The workers' time: {', '.join(shares)}.")
        if self["requests"]:
            lines.append(
                f"Fetched {self['bytes_fetched'] / 1e6:,.1f} MB in {self['requests']:,} requests."
            )
        if self["deferred_samples"]:
            lines.append(f"The core did Pillow's work for {self['deferred_samples']:,} samples.")
        if self["errors"]:
            lines.append(f"{self['errors']:,} bad sample(s); see loader.errors.")
        if self["limit"] is None:
            lines.append("Loading is not the limit.")
        else:
            lines.append(f"The limit is {_NAMES[self['limit']]}." + " Try:" * bool(self["advice"]))
        return "\n".join([*lines, *(f"- {idea}" for idea in self["advice"])])
