import gzip
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile

import numpy as np
import pytest
from writers import example, flip_byte, read_all, write_tfrecord

import turboloader
from turboloader import DataError, TFRecord, _core
from turboloader._sources.records import indexing


def numbered(path, numbers):
    return write_tfrecord(path, [example(x=n) for n in numbers])


def bytes_read_by(action):
    def count():
        with open("/proc/self/io") as file:
            return int(file.readline().split()[1])

    before = count()
    action()
    return count() - before


def test_opening_again_reads_the_index_and_not_the_data(tmp_path, cache):
    path = write_tfrecord(tmp_path / "a", [example(x=bytes(10_000))] * 500)
    assert bytes_read_by(lambda: TFRecord(path)) > 5_000_000
    assert bytes_read_by(lambda: TFRecord(path)) < 20_000
    (index,) = (cache / "indexes").iterdir()
    assert index.stat().st_size < 500 * 10
    assert os.listdir(tmp_path) == ["a"]


def test_a_changed_file_is_indexed_again_even_with_its_size_and_time_kept(tmp_path, cache):
    path = numbered(tmp_path / "a", [1, 300])
    old, status = TFRecord(path, fields="x"), path.stat()
    os.utime(numbered(path, [300, 1]), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert read_all(path, fields="x").tolist() == [300, 1]
    with pytest.raises(DataError, match="has changed since"):
        read_all(old)
    assert len(list((cache / "indexes").iterdir())) == 1


def test_any_damage_to_an_index_only_costs_time(tmp_path, cache):
    path = numbered(tmp_path / "a", range(5))
    TFRecord(path)
    (index,) = (cache / "indexes").iterdir()
    good = index.read_bytes()
    for offset in range(0, len(good), 3):
        for damage in (flip_byte, os.truncate):
            damage(index, offset)
            assert read_all(path, fields="x").tolist() == list(range(5))
            assert index.read_bytes() == good


@pytest.mark.parametrize("fate", ["unwritable", "cleared", "damaged"])
def test_compressed_files_survive_the_loss_of_their_cache(tmp_path, cache, monkeypatch, fate):
    payloads = [np.random.default_rng(n).integers(0, 9, 99_999, "u1").tobytes() for n in range(30)]
    path = write_tfrecord(tmp_path / "a", payloads, lambda data: gzip.compress(data, 1))
    if fate == "unwritable":
        monkeypatch.setenv("TURBOLOADER_CACHE_DIR", str(path / "below a file"))
    source = TFRecord(path, raw=True)
    if fate == "cleared":
        shutil.rmtree(cache)
    elif fate == "damaged":
        flip_byte(next((cache / "indexes").iterdir()), -5)
    assert read_all(source) == payloads


def test_processes_that_start_together_build_one_index(tmp_path, cache):
    path = write_tfrecord(tmp_path / "a", [example(x=bytes(10_000))] * 5000)
    code = """if True:
        import sys, turboloader
        print(flush=True), input()
        turboloader.TFRecord(sys.argv[1])
        print(open("/proc/self/io").readline().split()[1])
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", code, path], **pipes) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    counts = [int(process.communicate(timeout=60)[0]) for process in processes]
    assert sum(count > 50_000_000 for count in counts) == 1
    assert len(list((cache / "indexes").iterdir())) == 1


@pytest.mark.slow
@pytest.mark.parametrize("is_suspended", [True, False])
def test_a_process_that_is_indexing_is_waited_for_only_while_it_runs(tmp_path, cache, is_suspended):
    place = (str(cache), "test", str(numbered(tmp_path / "a", [1])))
    code = """if True:
        import sys, time
        from turboloader import _core
        _core.cached_index(*sys.argv[1:], lambda: print(flush=True) or time.sleep(5) or b"theirs")
    """
    with subprocess.Popen([sys.executable, "-c", code, *place], stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        if is_suspended:
            first.send_signal(signal.SIGSTOP)
        try:
            found = _core.cached_index(*place, lambda: b"ours")
        finally:
            first.send_signal(signal.SIGCONT)
    assert (first.returncode, found) == (0, b"ours" if is_suspended else b"theirs")
    assert _core.cached_index(*place, lambda: b"again") == found
    assert len(list((cache / "indexes").iterdir())) == 1


def test_slow_indexing_shows_its_progress(tmp_path, cache, monkeypatch, capsys):
    monkeypatch.setattr(indexing, "_QUIET_SECONDS", -1)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    path = numbered(tmp_path / "a", range(5))
    TFRecord(path)
    assert f"/{path.stat().st_size} bytes" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["records", "archive"])
def test_the_indexes_that_were_used_longest_ago_make_room(tmp_path, cache, monkeypatch, kind):
    def open_file(number):
        if not (
            path := tmp_path / f"{number}.{'tfrecord' if kind == 'records' else 'zip'}"
        ).exists():
            if kind == "records":
                write_tfrecord(path, [example(x=n) for n in range(1000)])
            else:
                with zipfile.ZipFile(path, "w") as archive:
                    for n in range(100):
                        archive.writestr(f"a/{n}.jpg", b"")
        before = set(cache.glob("indexes/*"))
        time.sleep(0.03)  # The times of files are coarse.
        assert len(turboloader.open(path)) > 0
        return set(cache.glob("indexes/*")) - before

    first = open_file(0)
    limit = int(3.5 * sum(path.stat().st_size for path in first))
    monkeypatch.setenv("TURBOLOADER_JPEG_INDEX_BYTES", str(limit))
    second = open_file(1)
    for number in range(2, 8):
        assert open_file(number)
        assert not open_file(0)
        assert sum(path.stat().st_size for path in cache.glob("indexes/*")) <= limit
    assert not any(path.exists() for path in second)
