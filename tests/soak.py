"""Treats loaders as a long run would, but worse: python tests/soak.py SECONDS [SEED] [--under-tsan]

Each round is an epoch over one of the formats, on disk or behind a URL, with random arguments. It
is broken off, resumed, forked and abandoned at random. Every sample must come once, with the right
content, which a batch must keep for as long as it is held. And memory, threads, descriptors and
processes must not grow.
"""

import argparse
import collections
import contextlib
import ctypes
import gc
import itertools
import json
import os
import pickle
import random
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np
from every_source import FORMATS, rows

from turboloader import Loader

COUNT = 203
BAD = {"image folder": {5, 77}, "remote image folder": {5, 77}}
REMOTE = ["image folder", "HDF5", "Zarr shards", "tar gzip"]
ENDLESS = ["image folder", "HDF5 chunks"]
CHECKPOINTS = 30


class InPython:
    def __len__(self):
        return COUNT

    def __getitem__(self, index):
        return rows([index])[0], index


class Subject:
    """A data set, and one loader that lives for the whole run."""

    def __init__(self, name, form, dataset, arguments):
        self.name, self.form, self._dataset, self._arguments = name, form, dataset, arguments
        self.good = set(range(COUNT)) - BAD.get(name, set())
        self.veteran = Loader(dataset, 16, True, num_workers=2, seed=0, **arguments)

    def endless(self):
        arguments = {**self._arguments, "on_error": "replace", "num_workers": 2, "seed": 0}
        return iter(Loader(self._dataset, 16, sampler=itertools.cycle(range(COUNT)), **arguments))

    def loader(self, dice, shuffle, rank=0, world_size=1):
        is_native = not isinstance(self._dataset, InPython)
        loader = Loader(
            self._dataset,
            dice.choice([1, 3, 16, 50, 256]),
            shuffle,
            num_workers=dice.choice([0, 1, 2, 3, 8] if is_native else [0, 1, 2]),
            prefetch_factor=dice.choice([None, 1, 7]) if is_native else None,
            cache_bytes=dice.choice([0, 0, 10**5, 10**8]) if is_native else 0,
            seed=dice.getrandbits(60),
            rank=rank,
            world_size=world_size,
            tail="exact",
            **self._arguments,
        )
        return pickle.loads(pickle.dumps(loader)) if dice.random() < 0.1 else loader


class Soak:
    def __init__(self, subjects, seed, children_load):
        self.tally = collections.Counter()
        self._subjects, self._dice = subjects, random.Random(seed)
        self._children_load = children_load
        self._held = []
        # These passes never end, so that what grows within one shows too.
        self._endless = [(x, x.endless()) for x in subjects if x.name in ENDLESS]

    def round(self):
        subject = self._subjects[self.tally["epochs"] % len(self._subjects)]
        seen = self._dice.choice([self._on_one_rank, self._on_changing_ranks])(subject)
        assert sorted(seen) == sorted(subject.good), subject.name
        assert subject.good.isdisjoint(error.index for error in subject.veteran.errors)
        for each, batches in self._endless:
            assert len(self._take(each, batches, 3)) == 3 * 16
        self.tally.update(epochs=1, samples=len(seen))

    def let_go(self, keep=0):
        while len(self._held) > keep:
            form, batch = self._held.pop(self._dice.randrange(len(self._held)))
            assert form.is_right(batch).all()

    def _take(self, subject, batches, most=None):
        seen = []
        for batch in itertools.islice(batches, most):
            assert subject.form.is_right(batch).all(), subject.name
            seen += batch[1].tolist()
            if self._dice.random() < 0.1:
                self._held.append((subject.form, batch))
                self.tally["held batches"] += 1
                self.let_go(keep=20)
        return seen

    def _on_one_rank(self, subject):
        dice, seen = self._dice, []
        loader = dice.choice([subject.veteran, subject.loader(dice, True)])
        with contextlib.suppress(StopIteration):
            next(iter(loader))  # A pass that is abandoned.
        batches = iter(loader)
        while more := self._take(subject, batches, dice.randint(1, 20)):
            seen += more
            if len(seen) == len(subject.good):
                continue
            if (luck := dice.random()) < 0.1:
                self._fork(subject, batches, subject.good - set(seen))
            elif luck < 0.4:
                state = json.dumps(loader.state_dict())
                if dice.random() < 0.5:
                    loader.close()
                loader = dice.choice([subject.veteran, subject.loader(dice, True)])
                batches = self._resume(loader, state)
        return seen

    def _on_changing_ranks(self, subject):
        dice, seen, state = self._dice, [], None
        shuffle = dice.choice([False, True, "chunks"])
        # Ranks stay in step only if none skips a batch, so bad samples are left to the other kind.
        stages = 1 if len(subject.good) < COUNT else dice.randint(1, 4)
        for stages_left in range(stages, 0, -1):
            world_size, settings = dice.randint(1, 3), dice.random()
            ranks = [
                subject.loader(random.Random(settings), shuffle, rank, world_size)
                for rank in range(world_size)
            ]
            whole = (COUNT - len(seen)) // world_size // ranks[0].batch_size
            steps = dice.randrange(whole or 1) if stages_left > 1 else None
            for loader in ranks if steps != 0 else []:
                batches = iter(loader) if state is None else self._resume(loader, state)
                seen += self._take(subject, batches, steps)
            state = json.dumps(ranks[0].state_dict()) if steps != 0 else state
        return seen

    def _resume(self, loader, state):
        loader.load_state_dict(state := json.loads(state))
        loader.set_epoch(state["epoch"])
        self.tally["resumes"] += 1
        return iter(loader)

    def _fork(self, subject, batches, rest):
        """The child goes on with the pass, and must get all that the parent is yet to."""
        self.tally["forks"] += 1
        if (child := os.fork()) == 0:
            try:
                if self._children_load:
                    assert sorted(self._take(subject, batches)) == sorted(rest), subject.name
                self.let_go()
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0


def measure():
    """Connections and threads that read ahead come and go with the load, and are counted apart."""
    gc.collect()
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
    time.sleep(0.2)
    links = [os.path.realpath(path) for path in Path("/proc/self/fd").iterdir()]
    sockets = sum("socket:" in link for link in links)
    threads = []
    for path in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # It has just ended.
            threads.append(path.read_text())
    scouts = threads.count("turboloader io\n")
    assert scouts <= 32 * (len(ENDLESS) + 1)
    assert sockets <= 180 * len(REMOTE)
    children = Path(f"/proc/self/task/{os.getpid()}/children")
    return {
        "MB": int(Path("/proc/self/statm").read_text().split()[1])
        * os.sysconf("SC_PAGE_SIZE")
        / 1e6,
        "Python blocks": sys.getallocatedblocks(),
        "threads": len(threads) - scouts,
        "descriptors": len(links) - sockets,
        "processes": len(children.read_text().split()) if children.exists() else 0,
    }


# What each may gain from the middle third of the run to the last. The first warms things up: a
# loader lists its first thousand errors, and zarr and aiohttp fill pools of their own.
ALLOWANCE = {
    "MB": 16,
    "Python blocks": 10_000,
    "threads": 2,
    "descriptors": 2,
    "processes": 0,
}


def grown(measures):
    third = len(measures) // 3
    middle, last = (
        {key: statistics.median(each[key] for each in part) for key in ALLOWANCE}
        for part in (measures[third:-third], measures[-third:])
    )
    for key in ALLOWANCE:
        print(f"{key}: {middle[key]:,.0f}, then {last[key]:,.0f}")
    return [key for key, most in ALLOWANCE.items() if last[key] - middle[key] > most]


def subjects_in(root, url, with_torch):
    for name, form in FORMATS.items():
        (folder := root / name.replace(" ", "-")).mkdir()
        form.write(folder, np.arange(COUNT))
        for index in BAD.get(name, ()):
            os.truncate(folder / "class" / f"{index:05}.jpg", 900)
        arguments = {**form.arguments(), "on_error": "skip" if name in BAD else "raise"}
        yield Subject(name, form, form.source(folder), arguments)
        if name in REMOTE:
            room = 10**6 * (REMOTE.index(name) % 2)  # Less than the data takes.
            source = form.source(f"{url}/{folder.name}", disk_cache_bytes=room)
            yield Subject(f"remote {name}", form, source, arguments)
    if with_torch:
        yield Subject("Python", FORMATS["HDF5"], InPython(), {"output": "numpy"})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    # TSan's own memory grows, it cannot start threads after a fork, and torch is slow under it.
    parser.add_argument("--under-tsan", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["TURBOLOADER_CACHE_DIR"] = str(root / "cache")
        command = [sys.executable, Path(__file__).with_name("servers.py"), root, "1"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        server = stack.enter_context(subprocess.Popen(command, **pipes))
        subjects = list(
            subjects_in(root, server.stdout.readline().strip(), not arguments.under_tsan)
        )
        soak = Soak(subjects, arguments.seed, not arguments.under_tsan)
        for _ in subjects:
            soak.round()
        start, measures = time.monotonic(), []
        for checkpoint in range(1, CHECKPOINTS + 1):
            soak.round()
            while time.monotonic() - start < arguments.seconds * checkpoint / CHECKPOINTS:
                soak.round()
            soak.let_go()
            measures.append(measure())
            print(
                *(f"{value:,.0f} {key}" for key, value in measures[-1].items()),
                sep=", ",
                flush=True,
            )
    print(*(f"{count:,} {what}" for what, count in soak.tally.items()), sep=", ")
    if (culprits := grown(measures)) and not arguments.under_tsan:
        sys.exit(f"These have grown: {', '.join(culprits)}")


if __name__ == "__main__":
    main()
