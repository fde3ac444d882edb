"""`turboloader check`."""

import contextlib
import json
import os
import pty
import subprocess
import sys

import h5py
import numpy as np
import pytest
from every_source import FORMATS
from helpers import encode, picture, write
from servers import HttpServer
from writers import example, flip_byte, npy_bytes, write_hdf5, write_tar, write_tfrecord

from turboloader._cli import main

JPEG = encode(picture(), "JPEG")
HOSTILE = "[bold red]x[/] \x1b]0;title\x07\x1b[2J\x9b\u202e\n"


@pytest.fixture
def check(capsys):
    def run(*arguments):
        status = main(["check", *map(str, arguments), "--json"])
        report = json.loads(capsys.readouterr().out)
        assert status == bool(report["bad_samples"] or report["bad_files"])
        return report

    return run


def faults(report):
    return [(each["index"], each["field"]) for each in report["bad_samples"]]


@pytest.mark.parametrize("name", sorted(set(FORMATS) - {"windows"}))
def test_sound_data_passes(name, tmp_path, capsys):
    FORMATS[name].write(tmp_path, np.arange(40))
    fields = ["--fields", "x"] if name.startswith("HDF5") and "images" not in name else []
    assert main(["check", str(tmp_path / FORMATS[name].path), *fields]) == 0
    output = capsys.readouterr()
    assert output.out.endswith("\n40 samples read, 0 bad\n")
    assert output.err.endswith("checking: 40 of 40\n")


def test_every_bad_sample_is_listed_with_its_cause(tmp_path, check, capsys):
    for n in range(1500):
        write(tmp_path / "a" / f"{n:04}.jpg", JPEG if n % 100 == 99 else JPEG[: n % 2 * 900])
    bad = check(tmp_path)["bad_samples"]
    assert [each["index"] for each in bad] == [n for n in range(1500) if n % 100 != 99]
    assert bad[1]["path"] == str(tmp_path / "a/0001.jpg")
    assert ("is empty" in bad[0]["message"], "truncated" in bad[1]["message"]) == (True, True)
    assert main(["check", str(tmp_path)]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert lines == [
        *(each["message"] for each in bad),
        "fields: image (as images), label",
        "1,500 samples read, 1,485 bad",
    ]


def test_images_in_records_are_decoded_though_the_first_are_none(tmp_path, check):
    images = [b"nothing"] * 9 + [JPEG, JPEG[:900], JPEG]
    payloads = [example(image=image, ids=[1] * n) for n, image in enumerate(images)]
    flip_byte(write_tfrecord(tmp_path / "a", payloads), -9)
    assert faults(check(tmp_path / "a")) == [(n, "image") for n in range(12) if n != 9]


def test_all_members_are_read_and_a_usual_one_must_be_there(tmp_path, check):
    members = [(f"{n}.npy", npy_bytes(np.zeros([2] * n))) for n in range(5)]
    members += [(f"{n}.cls", b"1") for n in (0, 1, 2, 4)] + [("1.json", b"{")]
    report = check(write_tar(tmp_path / "a.tar", sorted(members)))
    assert (report["samples"], faults(report)) == (5, [(3, "cls"), (1, "json")])
    assert "only 1 of 5 samples have the member json" in report["notes"]


def test_every_alternative_is_read_and_a_sample_counts_once(tmp_path, check):
    members = [("0.jpg", JPEG), ("1.png", JPEG), ("2.jpg", JPEG), ("2.png", b"x")]
    members += [("3.jpg", b"x"), ("3.png", b"x"), ("3.a;b", b"")]
    assert sorted(faults(check(write_tar(tmp_path / "a.tar", members)))) == [
        (2, "png"),
        (3, "jpg;png"),
    ]


def test_arrays_that_only_a_later_file_or_group_has_are_read(tmp_path, check):
    rare = np.arange(7000, 7002)
    arrays = {"demo_0/x": [1], "demo_1/x": [1]}
    write_hdf5(tmp_path / "0.h5", **arrays)
    path = write_hdf5(tmp_path / "1.h5", {"fletcher32": True}, **arrays, **{"demo_1/y": rare})
    flip_byte(path, path.read_bytes().index(rare.tobytes()))
    assert faults(check(tmp_path)) == faults(check(path)) == [(0, "demo_1/y"), (1, "demo_1/y")]


def test_what_a_loader_only_warns_of_as_lost_is_bad(tmp_path, check):
    with h5py.File(write_hdf5(tmp_path / "a.h5", x=[1], scalar=1), "a") as file:
        assert "scalar" in check(file.filename)["notes"][0]
        file["y"] = h5py.ExternalLink("gone.h5", "y")
    [bad] = check(tmp_path / "a.h5")["bad_files"]
    assert (bad["path"], "broken link" in bad["message"]) == (str(tmp_path / "a.h5"), True)
    assert check(write_hdf5(tmp_path / "empty.h5", x=[]))["bad_files"]
    assert "no Examples" in check(write_tfrecord(tmp_path / "raw", [b"\xff"]))["notes"][0]
    assert main(["check", str(tmp_path / "absent")]) == 2


def test_arrays_of_every_length_are_read(tmp_path, check):
    small = np.arange(7000, 7004)
    path = write_hdf5(tmp_path / "a.h5", {"fletcher32": True}, large=np.zeros(99), small=small)
    flip_byte(path, path.read_bytes().index(small.tobytes()))
    assert faults(check(path)) == [(n, "small") for n in range(4)]
    assert faults(check(path, "--fields", "large")) == []
    assert len(faults(check(path, "--fields", "large", "--max-sample-bytes", 4))) == 99


def test_a_file_that_cannot_be_opened_does_not_hide_the_others(tmp_path, check):
    paths = [write_tfrecord(tmp_path / f"{n}.tfrecord", [example(n=1)] * 3) for n in range(4)]
    os.truncate(paths[0], 40)
    os.truncate(paths[2], 50)
    flip_byte(paths[3], -6)
    report = check(tmp_path)
    assert [each["path"] for each in report["bad_files"]] == [str(paths[0]), str(paths[2])]
    assert [each["path"] for each in report["bad_samples"]] == [str(paths[3])]
    assert report["samples"] == 6


def test_it_takes_a_url(tmp_path, check):
    write_tar(tmp_path / "0.tar", [("1.jpg", JPEG), ("2.jpg", JPEG[:900])])
    write(tmp_path / "1.tar", (tmp_path / "0.tar").read_bytes()[:700])
    server = HttpServer(tmp_path)
    report = check(server.url + "/{0..1}.tar?secret=word")
    server.close()
    assert (faults(report), len(report["bad_files"])) == ([(1, "jpg")], 1)
    assert "secret" not in json.dumps(report)


@pytest.mark.parametrize("command", ["check", "check --json", "inspect"])
def test_on_a_terminal_there_is_a_bar_and_names_are_only_text(tmp_path, command):
    name = HOSTILE.replace("/", "")
    path = write_tfrecord(tmp_path / name, [example(**{HOSTILE: x}) for x in (JPEG, b"none")])
    ours, theirs = pty.openpty()
    arguments = [sys.executable, "-m", "turboloader", *command.split(), path]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "400"}
    with subprocess.Popen(arguments, stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # That is how a terminal ends.
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    text = shown.decode()
    assert "[bold red]x[/]" in text
    assert not any(code in text for code in ("\x1b]0", "\x07", "\x1b[2J", "\x9b", "\u202e"))
    assert ("100%" in text) == command.startswith("check")
