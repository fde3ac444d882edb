"""However an epoch ends, it ends promptly and leaves nothing behind."""

import contextlib
import gc
import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

import pytest
import torch
from helpers import SMALL, TRAIN, assert_same, flat, index_loader, run_python

from turboloader import DataError, ImageFiles, Index, Loader


def workers():
    names = []
    for path in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):
            names.append(path.read_text())
    return names.count("turboloader\n")


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()


@pytest.fixture(autouse=True)
def nothing_is_left():
    gc.collect()
    descriptors = len(os.listdir("/proc/self/fd"))
    yield
    assert eventually(lambda: workers() == 0)
    assert len(os.listdir("/proc/self/fd")) == descriptors


@pytest.fixture
def loader(folder):
    return Loader(folder, 2, num_workers=3, transform=TRAIN)


class Gate:
    """A step that holds its workers until it is opened."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self, image):
        self.reached.set()
        assert self.opened.wait(60)
        return image


def test_workers_live_only_during_a_pass(loader):
    batches = iter(loader)
    assert workers() == 0
    next(batches)
    assert eventually(lambda: workers() == 3)
    for _ in range(len(loader) - 1):  # As Lightning does, never asking for one more.
        next(batches)
    assert eventually(lambda: workers() == 0)


def test_break_ends_the_workers(loader):
    for _ in loader:
        break
    assert eventually(lambda: workers() == 0)


def test_an_exception_in_the_loop_ends_the_workers(loader):
    with contextlib.suppress(ZeroDivisionError):
        for _ in loader:
            raise ZeroDivisionError
    assert eventually(lambda: workers() == 0)


def test_a_data_error_ends_the_workers_while_its_traceback_lives():
    with pytest.raises(DataError) as caught:
        list(Loader(ImageFiles(["gone.jpg"] * 99), num_workers=3))
    assert eventually(lambda: workers() == 0)
    assert caught.traceback


def test_close_ends_live_passes_loudly_and_the_loader_still_works(loader):
    with loader:
        batches = iter(loader)
        next(batches)
    assert eventually(lambda: workers() == 0)
    with pytest.raises(RuntimeError, match="closed"):
        next(batches)
    assert len(list(loader)) == len(loader)


def test_a_cycle_through_a_callable_is_collected(folder):
    class Trainer:
        def __init__(self):
            self.batches = iter(Loader(folder, 2, num_workers=2, transform=SMALL | self.step))

        def step(self, image):
            return image

    trainer = Trainer()
    next(trainer.batches)
    alive = weakref.ref(trainer)
    del trainer
    assert eventually(lambda: (gc.collect(), alive() is None)[1])


def test_a_timeout_does_not_wait_for_a_stuck_worker_and_loses_no_batch(folder):
    gate = Gate()
    fields = ["image", Index()]
    loader = Loader(folder, 4, num_workers=2, fields=fields, transform=SMALL | gate, timeout=0.1)
    batches = iter(loader)
    with pytest.raises(RuntimeError, match=r"timed out after 0\.1 seconds"):
        next(batches)
    gate.opened.set()
    loader.timeout = 0
    assert flat(indices for _, indices in batches) == list(range(21))


@pytest.mark.slow
@pytest.mark.parametrize("count", [0, 2])
def test_ctrl_c_interrupts_a_wait_and_loses_no_batch(folder, count):
    def interrupt():
        gate.reached.wait()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    gate = Gate()
    batches = iter(
        Loader(folder, 4, num_workers=count, fields=["image", Index()], transform=SMALL | gate)
    )
    thread = threading.Thread(target=interrupt)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    thread.start()
    with pytest.raises(KeyboardInterrupt):
        next(batches)
    signal.signal(signal.SIGINT, previous)
    thread.join()
    gate.opened.set()
    assert flat(indices for _, indices in batches) == list(range(21))


def test_workers_with_a_full_queue_sleep(loader):
    def switches():
        tasks = [
            t
            for t in Path("/proc/self/task").iterdir()
            if "turboloader" in (t / "comm").read_text()
        ]
        return [(t / "status").read_text().partition("voluntary_ctxt")[2] for t in tasks], [
            (t / "stat").read_text().split()[2] for t in tasks
        ]

    def at_rest():
        before = switches()
        time.sleep(0.3)
        return switches() == before and before[1] == ["S"] * 3

    batches = iter(loader)
    next(batches)
    assert eventually(at_rest)


def test_threads_may_share_one_iterator(folder):
    batches = iter(Loader(folder, 1, fields=["image", Index()], transform=SMALL))
    seen = []
    threads = [
        threading.Thread(target=lambda: seen.extend(int(i) for _, i in batches)) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same(sorted(seen), list(range(21)))


@pytest.mark.slow
@pytest.mark.parametrize("step", ["np.copy", "lambda x: time.sleep(0.001) or x", "stuck"])
@pytest.mark.parametrize("consumer", ["main", "daemon"])
def test_the_interpreter_exits_cleanly_in_mid_pass(folder, step, consumer):
    script = f"""
        import itertools, sys, threading, time
        import numpy as np
        from turboloader import Loader, transforms as T

        # Only the first sample passes, so the first batches come however the threads are scheduled.
        first, _ = next(iter(Loader(sys.argv[1], output="numpy", transform=T.Resize((8, 8)))))
        order = itertools.chain([0] * 32, itertools.cycle(range(21)))
        def stuck(image):
            while image.sum() != first.sum():
                time.sleep(0.001)
            return image

        class SlowExit:  # Keeps the interpreter in its exit while the other threads wake.
            def __del__(self, sleep=time.sleep):
                sleep(0.1)
        slow = SlowExit()

        loader = Loader(sys.argv[1], 4, sampler=order, num_workers=3,
                        prefetch_factor=20, output="numpy", transform=T.Resize((8, 8)) | ({step}))
        batches = iter(loader)
        if {consumer == "daemon"}:
            threading.Thread(target=lambda: all(batches), daemon=True).start()
        else:
            next(batches)
        time.sleep(0.05)
        print("done")
    """
    assert run_python(script, folder) == "done\n"


def test_a_forked_child_can_use_the_parents_loader_and_its_live_pass(folder):
    script = """
        import os, signal, sys
        import numpy as np
        from turboloader import Loader, transforms as T

        def digest(batches):
            return hash(b"".join(images.tobytes() for images, _ in batches))

        for step in (T.Compose([]), np.copy):
            def build():
                return Loader(sys.argv[1], 2, True, num_workers=3, seed=0, output="numpy",
                              transform=T.RandomResizedCrop(200) | step)
            twin = build()
            rest, second = digest(list(twin)[1:]), digest(twin)
            for attempt in range(15):
                loader = build()
                batches = iter(loader)
                held = next(batches)
                if (child := os.fork()) == 0:
                    signal.alarm(60)
                    del held
                    same = attempt % 2 or digest(batches) == rest
                    sys.exit(0 if same and digest(loader) == second else 1)
                assert digest(batches) == rest
                assert os.waitpid(child, 0)[1] == 0
        print("done")
    """
    assert run_python(script, folder) == "done\n"


@pytest.mark.parametrize("arguments", [{"shuffle": True}, {"sampler": range(21)}])
def test_ctrl_c_at_any_line_loses_nothing_in_silence(folder, arguments):
    def interrupt_at(count):
        def trace(frame, event, argument):
            ours = "/turboloader/" in frame.f_code.co_filename
            # Python itself can drop a value that an iterator is just returning.
            if (
                event == "line"
                and ours
                and frame.f_code.co_name != "__next__"
                and next(lines) == count
            ):
                raise KeyboardInterrupt
            return trace

        lines = itertools.count()
        return trace

    for count in itertools.count():
        batches = iter(index_loader(folder, 6, num_workers=1, **arguments))
        seen = []
        gc.disable()  # Python drops an interrupt that strikes in some old pass's __del__.
        sys.settrace(interrupt_at(count))
        try:
            seen.extend(batches)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
            gc.enable()
        try:
            seen.extend(batches)
        except RuntimeError as error:
            if "sampler" not in arguments or "sampler was interrupted" not in str(error):
                raise
        else:
            assert sorted(flat(seen)) == list(range(21)), count
    assert count > 100


def test_a_listed_error_keeps_none_of_the_callers_objects():
    def train():
        model = threading.Event()
        with contextlib.suppress(DataError):
            next(iter(loader))
        return weakref.ref(model)

    loader = Loader(ImageFiles(["gone.jpg"]))
    model = train()
    gc.collect()
    assert (len(loader.errors), model()) == (1, None)


def test_exit_waits_for_a_worker_that_is_inside_torch(folder):
    script = """
        import sys, threading, time, torch
        from turboloader import Loader, transforms as T

        is_inside = threading.Event()
        def slow(image):
            if delivered and not is_inside.is_set():
                is_inside.set()
                end = time.monotonic() + 2.5
                while time.monotonic() < end:
                    torch.ones(200, 200) @ torch.ones(200, 200)
                print("finished")
            return image

        delivered = []
        batches = iter(Loader(sys.argv[1], 1, num_workers=1, transform=T.Lambda(slow)))
        while not is_inside.wait(0.2):
            delivered.append(next(batches))
    """
    assert run_python(script, folder) == "finished\n"


def test_worker_processes_end_with_an_owner_that_they_can_reach():
    class Trainer:
        def __init__(self):
            self.batches = iter(Loader(range(99), 2, num_workers=1, collate_fn=self.collate))
            next(self.batches)

        def collate(self, samples):
            return samples

    before = set(multiprocessing.active_children())
    Trainer()
    gc.collect()
    for process in set(multiprocessing.active_children()) - before:
        process.join(10)  # An older torch does not wait for a worker that it has terminated.
    assert set(multiprocessing.active_children()) <= before


def test_a_fork_does_not_hang_on_a_fall_back_read(tmp_path):
    script = """
        import os, sys, warnings
        from turboloader import Loader
        import h5py, numpy as np

        warnings.simplefilter("ignore")
        with h5py.File(sys.argv[1], "w") as file:
            file.create_dataset("x", data=np.ones((4000, 9), "i4"), chunks=(1, 9), scaleoffset=0)
        batches = iter(Loader(sys.argv[1], 100, num_workers=2, output="numpy"))
        for batch in batches:
            if (child := os.fork()) == 0:
                os._exit(0)
            os.waitpid(child, 0)
        print("done")
    """
    assert run_python(script, tmp_path / "a.h5") == "done\n"


# Python's locks are semaphores. With this, a worker holds each for long enough to be caught at it.
SLOW_UNLOCK = """
    #include <dlfcn.h>
    #include <unistd.h>

    extern "C" int sem_post(void* semaphore) {
      if (gettid() != getpid()) usleep(2000);
      return reinterpret_cast<int (*)(void*)>(dlsym(RTLD_NEXT, "sem_post"))(semaphore);
    }
"""


@pytest.mark.slow
@pytest.mark.parametrize("is_traced", [False, True])
def test_a_fork_does_not_hang_on_a_worker_that_is_entering_python(is_traced, tmp_path):
    library = tmp_path / "slow.so"
    command = ["g++", "-shared", "-fPIC", "-xc++", "-", "-o", library]
    subprocess.run(command, input=SLOW_UNLOCK, text=True, check=True)
    script = """
        import os, signal, sys, time, tracemalloc
        import numpy as np
        from turboloader import Arrays, Loader, transforms as T

        def has_ended(child):
            deadline = time.monotonic() + 20
            while time.monotonic() < deadline:
                if os.waitpid(child, os.WNOHANG)[0]:
                    return True
                time.sleep(0.001)
            os.kill(child, signal.SIGKILL)

        if sys.argv[1] == "True":
            tracemalloc.start()
        rows = Arrays(x=np.zeros((10 if tracemalloc.is_tracing() else 100, 8, 8, 3), "u1"))
        for _ in Loader(rows, 1, num_workers=1, transform=T.Resize(2) | abs, output="numpy"):
            time.sleep(0.001)
            if (child := os.fork()) == 0:
                os._exit(0)
            assert has_ended(child)
        print("done")
    """
    assert run_python(script, is_traced, env={"LD_PRELOAD": str(library)}) == "done\n"


def test_a_forked_child_leaves_its_parents_worker_processes_alone():
    script = """
        import gc, os
        from turboloader import Loader

        batches = iter(Loader(range(40), 2, num_workers=1))
        next(batches)
        theirs = id(batches._workers._pool.iterator)
        if (child := os.fork()) == 0:
            rest = len(list(batches))
            gc.collect()
            os._exit(rest != 19 or theirs not in map(id, gc.get_objects()))
        print(os.waitpid(child, 0)[1], len(list(batches)))
    """
    assert run_python(script) == "0 19\n"


def test_torchs_iterator_still_has_the_two_private_names_that_the_worker_pool_needs():
    theirs = iter(torch.utils.data.DataLoader(range(40), num_workers=1))
    assert theirs._shutdown is False
    theirs._shutdown = True  # This is how a forked child disowns the workers.
    theirs._shutdown_workers()
    assert multiprocessing.active_children()
    theirs._shutdown = False
    theirs._shutdown_workers()
    assert not multiprocessing.active_children()
